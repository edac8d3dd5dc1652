//! Requests that get a refusal in place of a verdict.

use serde_json::json;
use tailkeeper_webhook::Outcome;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::support::{Webhook, head, review, valid_body};

const LIMIT: usize = 7 << 20;

#[tokio::test]
async fn a_body_that_is_no_review_is_refused() {
    let (webhook, valid) = (Webhook::start().await, valid_body());
    let nested = review(json!({"type": "egress", "x": "HERE"})).to_string();
    let nested = nested.replace("\"HERE\"", &["[".repeat(100_000), "]".repeat(100_000)].concat());
    for body in [&b""[..], b"not json", b"{}", b"{\"request\":{}}", &valid[..valid.len() / 2], nested.as_bytes()] {
        for path in ["/validate", "/mutate"] {
            assert_eq!(webhook.connect().await.post(path, body).await.status, 400);
        }
    }
    let brackets_in_text = review(json!({"type": "egress", "x": "\"[".repeat(500)}));
    assert_eq!(webhook.ask("/validate", &brackets_in_text).await["allowed"], true);
}

#[tokio::test]
async fn only_json_posted_to_the_two_routes_is_read() {
    let (webhook, body) = (Webhook::start().await, valid_body());
    let long_header = format!("X: {}\r\nHost:", "x".repeat(100_000));
    let longish_header = format!("X: {}\r\nHost:", "x".repeat(33 << 10));
    for (from, to, status) in [
        ("application/json", "Application/JSON; charset=utf-8", 200),
        ("application/json", "application/yaml", 415),
        ("Content-Type", "X-Other", 415),
        ("POST", "PUT", 405),
        ("/validate", "/other", 404),
        ("Host:", &long_header, 431),
        ("Host:", &longish_header, 431),
    ] {
        let mut client = webhook.connect().await;
        client.send(&[head("/validate", body.len()).replace(from, to).as_bytes(), &body].concat()).await;
        assert_eq!(client.reply().await.status, status, "{from}");
    }
}

#[tokio::test]
async fn a_body_may_have_7_mib_and_no_more() {
    let (webhook, mut body) = (Webhook::start().await, valid_body());
    body.resize(LIMIT, b' ');
    assert_eq!(webhook.connect().await.post("/validate", &body).await.response()["allowed"], true);

    let mut announced = webhook.connect().await;
    announced.send(head("/validate", LIMIT + 1).as_bytes()).await;
    assert_eq!(announced.reply().await.status, 413);

    let mut chunked = webhook.connect().await;
    let head = head("/validate", 0).replace("Content-Length: 0", "Transfer-Encoding: chunked");
    chunked.send(&[format!("{head}{LIMIT:x}\r\n").as_bytes(), &body, b"\r\n1\r\n \r\n0\r\n\r\n"].concat()).await;
    assert_eq!(chunked.reply().await.status, 413);
    let outcomes: Vec<_> = webhook.host.observed.lock().unwrap().iter().map(|(outcome, _)| *outcome).collect();
    assert_eq!(outcomes[1..], [Outcome::Refused; 2]);
}

#[tokio::test]
async fn a_body_that_ends_early_is_refused() {
    let webhook = Webhook::start().await;
    let mut client = webhook.connect().await;
    client.send(format!("{}{{", head("/validate", 100)).as_bytes()).await;
    client.0.shutdown().await.unwrap();
    assert_eq!(client.reply().await.status, 400);
}

#[tokio::test]
async fn stalled_clients_are_dropped_and_an_idle_one_is_kept() {
    let webhook = Webhook::start().await;
    let (mut idle, mut in_second_head) = (webhook.connect().await, webhook.connect().await);
    for client in [&mut idle, &mut in_second_head] {
        client.post("/validate", &valid_body()).await.response();
    }
    let mut in_handshake = TcpStream::connect(webhook.address).await.unwrap();
    let (silent, mut in_body) = (webhook.connect().await, webhook.connect().await);
    in_second_head.send(b"POST /vali").await;
    in_body.send(format!("{}{{", head("/validate", 100)).as_bytes()).await;

    assert_eq!(in_body.reply().await.status, 408);
    assert!(in_handshake.read_u8().await.is_err());
    silent.closed().await;
    in_second_head.closed().await;
    idle.post("/validate", &valid_body()).await.response();
}

#[tokio::test]
async fn idle_connections_make_room_when_every_place_is_taken() {
    let (webhook, mut idle) = (Webhook::start().await, Vec::new());
    for _ in 0..=tailkeeper_webhook::MAX_CONNECTIONS {
        let mut client = webhook.connect().await;
        client.post("/validate", &valid_body()).await.response();
        idle.push(client);
    }
    idle.swap_remove(0).closed().await;
}

#[tokio::test]
async fn a_body_of_countless_small_values_is_refused_before_it_is_parsed() {
    let webhook = Webhook::start().await;
    for (count, status) in [(100_000, 200), (1_000_000, 413)] {
        let body = review(json!({"type": "egress", "x": "HERE"})).to_string();
        let body = body.replace("\"HERE\"", &format!("[{}{{}}]", "{},".repeat(count)));
        assert_eq!(webhook.connect().await.post("/mutate", body.as_bytes()).await.status, status);
    }
}

#[tokio::test]
async fn silent_connections_make_room_before_one_that_has_begun_a_request_times_out() {
    let (webhook, mut silent) = (Webhook::start().await, Vec::new());
    let mut first = webhook.connect().await;
    first.send(format!("{}{{", head("/validate", 100)).as_bytes()).await;
    for _ in 0..tailkeeper_webhook::MAX_CONNECTIONS + 50 {
        silent.push(TcpStream::connect(webhook.address).await.unwrap());
    }
    webhook.connect().await.post("/validate", &valid_body()).await.response();
    first.closed().await;
    let outcomes: Vec<_> = webhook.host.observed.lock().unwrap().iter().map(|(outcome, _)| *outcome).collect();
    assert!(!outcomes.contains(&Outcome::Refused), "the review waited for a timeout");
}

#[tokio::test]
async fn only_a_post_to_a_route_is_observed_and_closed_when_it_is_refused() {
    for (from, to, is_refusal) in
        [("application/json", "text/plain", true), ("POST", "PUT", false), ("/validate", "/other", false)]
    {
        let webhook = Webhook::start().await;
        let mut client = webhook.connect().await;
        client.send(head("/validate", 0).replace(from, to).as_bytes()).await;
        assert_eq!(client.reply().await.closes, is_refusal, "{to}");
        let expected = if is_refusal { vec![(Outcome::Refused, Vec::new())] } else { Vec::new() };
        assert_eq!(*webhook.host.observed.lock().unwrap(), expected, "{to}");
    }
}
