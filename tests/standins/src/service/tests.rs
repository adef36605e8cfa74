use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;

use crate::*;

struct Echo(Traffic);

impl Service for Echo {
    fn handle(&self, request: Request) -> Reply {
        self.0.exchange(request, |request| Reply::text(200, request.body().clone()))
    }
}

fn echo() -> Arc<Echo> {
    Arc::new(Echo(Traffic::new(ManualClock::at(Timestamp::UNIX_EPOCH).clock())))
}

const LAST_REQUEST: &str = "POST /a?q=x+%26y HTTP/1.1\r\nconnection: close\r\ncontent-length: 6\r\n\r\nabcdef";

fn send(server: &Server, requests: &str) -> TcpStream {
    let mut socket = TcpStream::connect(server.address()).unwrap();
    socket.write_all(requests.as_bytes()).unwrap();
    socket
}

fn read_all(mut socket: TcpStream) -> String {
    let mut text = String::new();
    socket.read_to_string(&mut text).unwrap();
    text
}

#[test]
fn one_connection_carries_several_dated_and_logged_exchanges() {
    let echo = echo();
    let server = serve(echo.clone());
    let chunked = "POST / HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n";
    let text = read_all(send(&server, &format!("{chunked}{LAST_REQUEST}")));
    assert!(text.contains("date: Thu, 01 Jan 1970 00:00:00 GMT\r\ncontent-length: 5\r\n\r\nhelloHTTP/1.1 200"));
    assert!(text.ends_with("abcdef"));
    assert_eq!(server.connection_count(), 1);
    assert_eq!(echo.0.requests()[1].query, [("q".into(), "x &y".into())]);
}

#[test]
fn framing_and_cuts_show_on_the_wire() {
    for (faults, tail) in [
        (vec![Fault::framing(Framing::Chunked)], "chunked\r\n\r\n6\r\nabcdef\r\n0\r\n\r\n"),
        (vec![Fault::framing(Framing::Chunked), Fault::cut_after(2)], "chunked\r\n\r\n2\r\nab\r\n"),
        (vec![Fault::framing(Framing::CloseDelimited), Fault::cut_after(2)], "connection: close\r\n\r\nab"),
        (vec![Fault::cut_after(2)], "content-length: 6\r\n\r\nab"),
    ] {
        let echo = echo();
        for fault in faults {
            echo.0.fault_every(any_request, fault);
        }
        let text = read_all(send(&serve(echo), LAST_REQUEST));
        assert!(text.ends_with(tail), "{text:?}");
    }
}

#[test]
fn a_lost_reply_sends_nothing() {
    let echo = echo();
    echo.0.fault_every(any_request, Fault::lose_reply());
    assert_eq!(read_all(send(&serve(echo.clone()), LAST_REQUEST)), "");
    assert_eq!(echo.0.requests()[0].status, 200);
}

#[test]
fn dropping_the_server_ends_a_stall() {
    let echo = echo();
    echo.0.fault_every(any_request, Fault::stall_after(0));
    let server = serve(echo);
    let mut socket = send(&server, LAST_REQUEST);
    socket.read_exact(&mut [0]).unwrap();
    drop(server);
    assert!(read_all(socket).ends_with("\r\n\r\n"));
}

#[test]
fn steps_read_an_endless_body_only_as_far_as_needed() {
    let second = Duration::from_secs(1);
    let body = Body::generated(None, || std::iter::repeat(Bytes::from("abc")));
    let reply = Reply { chunk_delay: second, ending: Ending::StallAfter(4), ..Reply::text(200, body) };
    let expected = [Step::Head, Step::Data("abc".into()), Step::Wait(second), Step::Data("a".into()), Step::Stall];
    assert_eq!(reply.steps().collect::<Vec<_>>(), expected);
}

#[test]
fn hooks_count_what_reaches_them_and_may_call_back() {
    let echo = echo();
    let first = echo.0.fault_next(2, any_request, Fault::status(503, "down"));
    echo.0.fault_nth(2, any_request, Fault::status(429, "slow"));
    let inner = echo.clone();
    echo.0.before_nth(2, any_request, move || drop(inner.0.fault_every(any_request, Fault::status(500, ""))));
    let statuses: Vec<_> = (0..6).map(|_| echo.handle(Request::default()).status.as_u16()).collect();
    assert_eq!(statuses, [503, 503, 200, 429, 200, 500]);
    assert_eq!(first.hits(), 2);
}
