//! RabbitMQ for ackord, through lapin.
