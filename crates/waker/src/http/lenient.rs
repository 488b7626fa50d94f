//! A GET for devices whose replies the HTTP client refuses, such as one that ends its headers by closing.

use super::{Destination, Reply};
use std::io;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const MAX_HEAD_BYTES: usize = 16 << 10;

/// `None` if what came back was not HTTP.
pub(super) async fn get(destination: &Destination, authorization: Option<&str>) -> io::Result<Option<Reply>> {
    // A login may come from a device, and must not add lines to the request.
    if authorization.is_some_and(|text| text.contains(['\r', '\n'])) {
        return Ok(None);
    }
    let authorization = authorization.map(|text| format!("Authorization: {text}\r\n")).unwrap_or_default();
    let (path, host) = (destination.path(), destination.host());
    let request = format!("GET {path} HTTP/1.1\r\nHost: {host}\r\n{authorization}Connection: close\r\n\r\n");
    let mut stream = TcpStream::connect(destination.address).await?;
    stream.write_all(request.as_bytes()).await?;
    let mut head = Vec::with_capacity(1024);
    // A reset ends the reply as well as a close does.
    while head.len() < MAX_HEAD_BYTES && stream.read_buf(&mut head).await.unwrap_or(0) > 0 {
        if let Some(reply) = parse(&head) {
            return Ok(Some(reply));
        }
    }
    head.extend(b"\r\n\r\n");
    Ok(parse(&head))
}

fn parse(head: &[u8]) -> Option<Reply> {
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut response = httparse::Response::new(&mut headers);
    let parsed = httparse::ParserConfig::default()
        .ignore_invalid_headers_in_responses(true)
        .allow_multiple_spaces_in_response_status_delimiters(true)
        .allow_spaces_after_header_name_in_responses(true)
        .parse_response(&mut response, head);
    let status = response.code.filter(|_| parsed.is_ok_and(|parsed| parsed.is_complete()))?;
    let challenges = response.headers.iter().filter(|header| header.name.eq_ignore_ascii_case("www-authenticate"));
    let challenges = challenges.map(|header| String::from_utf8_lossy(header.value).into_owned()).collect();
    Some(Reply { status, challenges, connection: None })
}
