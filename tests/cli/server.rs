//! An HTTP server on the loopback address.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    thread,
};

pub struct Request(Vec<String>);

impl Request {
    pub fn path(&self) -> &str {
        self.0[0].split(' ').nth(1).unwrap()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.0.iter().filter_map(|line| line.split_once(": "));
        headers.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }
}

/// A status with any further lines of the head, a body, and how many more bytes the head promises.
pub type Reply<Head = &'static str> = (Head, Vec<u8>, usize);

/// Answers by the path alone, and gives its address.
pub fn serve(answer: impl Fn(&str) -> Reply + Send + 'static) -> String {
    serve_requests(move |request| {
        let (status, body, missing) = answer(request.path());
        (status.into(), body, missing)
    })
}

/// Gives its address.
pub fn serve_requests(mut answer: impl FnMut(&Request) -> Reply<String> + Send + 'static) -> String {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", server.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in server.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let (status, body, missing) =
                answer(&Request(lines.take_while(|line| !line.is_empty()).collect()));
            // An empty head stands for a connection that drops before any answer.
            if status.is_empty() {
                continue;
            }
            let length = body.len() + missing;
            let head = format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n");
            _ = stream.write_all(&[head.as_bytes(), &body].concat());
        }
    });
    address
}
