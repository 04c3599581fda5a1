//! RabbitMQ for ackord, through amqprs.
