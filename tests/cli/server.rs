//! An HTTP server on the loopback address.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    thread,
};

/// A status, a body, and how many more bytes the head promises.
pub type Reply = (&'static str, Vec<u8>, usize);

/// Gives its address.
pub fn serve(answer: impl Fn(&str) -> Reply + Send + 'static) -> String {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", server.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in server.incoming().flatten() {
            let request: Vec<_> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let (status, body, missing) = answer(request[0].split(' ').nth(1).unwrap());
            let head = format!(
                "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
                body.len() + missing
            );
            _ = stream.write_all(&[head.as_bytes(), &body].concat());
        }
    });
    address
}
