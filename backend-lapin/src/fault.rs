use ackord_amqp::Fault;
use lapin::ErrorKind;

pub(crate) fn fault(error: lapin::Error) -> Fault {
    match error.kind() {
        ErrorKind::ProtocolError(close) => {
            Fault::Closed { code: close.get_id(), text: close.get_message().to_string() }
        }
        ErrorKind::IOError(error) => Fault::from(&**error),
        ErrorKind::AuthProviderError(_) | ErrorKind::InvalidProtocolVersion(_) => Fault::Handshake(error.to_string()),
        // The parser's own error is left out, since it may quote a message.
        ErrorKind::ParsingError(_) => Fault::Lost(
            "lapin cannot decode what the broker sent, such as a delivery whose topic, id or header name is not UTF-8"
                .into(),
        ),
        _ => Fault::Lost(error.to_string()),
    }
}
