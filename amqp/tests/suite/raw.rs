//! Publishes bytes that no client library would write.

use crate::support::address;
use ackord_testkit::amqp_url;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

pub fn short(bytes: &[u8]) -> Vec<u8> {
    [&[u8::try_from(bytes.len()).unwrap()], bytes].concat()
}

pub fn long(bytes: &[u8]) -> Vec<u8> {
    [&u32::try_from(bytes.len()).unwrap().to_be_bytes(), bytes].concat()
}

/// Publishes an empty message whose one header has this name, and this encoded type and value.
pub async fn publish_header(queue: &str, name: &[u8], value: &[u8]) {
    let method =
        |channel, class, id, arguments: &[&[u8]]| frame(1, channel, &[&[0, class, 0, id], &arguments.concat()]);
    let login: [&[u8]; 4] = [&long(b""), &short(b"PLAIN"), &long(b"\0guest\0guest"), &short(b"en_US")];
    let headers = long(&[&short(name), value].concat());
    // Each step gets one frame for an answer.
    let steps = [
        b"AMQP\0\0\x09\x01".to_vec(),
        method(0, 10, 11, &login),
        [method(0, 10, 31, &[&[0, 1], &[0, 2, 0, 0], &[0, 0]]), method(0, 10, 40, &[&short(b"/"), &[0, 0]])].concat(),
        method(1, 20, 10, &[&[0]]),
        method(1, 85, 10, &[&[0]]),
        [
            method(1, 60, 40, &[&[0, 0], &short(b""), &short(queue.as_bytes()), &[0]]),
            frame(2, 1, &[&[0, 60, 0, 0], &[0; 8], &[0x20, 0], &headers]),
        ]
        .concat(),
    ];
    let mut stream = TcpStream::connect(address(&amqp_url())).await.unwrap();
    let mut answer = Vec::new();
    for step in steps {
        stream.write_all(&step).await.unwrap();
        stream.read_exact(&mut [0; 3]).await.unwrap();
        answer = vec![0; stream.read_u32().await.unwrap() as usize + 1];
        stream.read_exact(&mut answer).await.unwrap();
    }
    assert_eq!(answer[..4], [0, 60, 0, 80], "no basic.ack: {}", String::from_utf8_lossy(&answer));
}

fn frame(kind: u8, channel: u8, payload: &[&[u8]]) -> Vec<u8> {
    [&[kind, 0, channel][..], &long(&payload.concat()), &[0xCE]].concat()
}
