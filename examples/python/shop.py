"""Places an order. The row and its message commit together, or neither does."""

import argparse
import os

import psycopg
from psycopg.types.json import Jsonb


def place(db: psycopg.Connection, dish: str, *, declined: bool) -> None:
    with db.transaction():
        [(order,)] = db.execute(
            "INSERT INTO pizzas (dish) VALUES (%s) RETURNING id", [dish]
        )
        db.execute(
            "SELECT ackord.enqueue('order.placed', %s,"
            " exchange => 'pizzeria', key => %s)",
            [Jsonb({"order": order, "dish": dish}), str(order)],
        )
        if declined:
            raise psycopg.Rollback
    print(f"order {order} is {'rolled back' if declined else 'placed'}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dish")
    parser.add_argument("--declined", action="store_true", help="the payment fails")
    args = parser.parse_args()
    with psycopg.connect(os.environ["ACKORD_STORE"], autocommit=True) as db:
        db.execute("CREATE TABLE IF NOT EXISTS pizzas (id bigserial, dish text)")
        place(db, args.dish, declined=args.declined)


if __name__ == "__main__":
    main()
