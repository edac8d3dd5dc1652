//! Draining.

use tokio::net::TcpStream;

use crate::support::{Webhook, head, valid_body};

#[tokio::test]
async fn a_drain_answers_old_and_new_connections_and_tells_each_to_close() {
    let (webhook, body) = (Webhook::start().await, valid_body());
    let mut kept_alive = webhook.connect().await;
    assert!(!kept_alive.post("/validate", &body).await.closes);

    webhook.shutdown.cancel();
    for mut client in [kept_alive, webhook.connect().await] {
        let reply = client.post("/validate", &body).await;
        assert!(reply.closes && reply.response()["allowed"] == true);
        client.closed().await;
    }
    webhook.task.await.unwrap();
    assert!(TcpStream::connect(webhook.address).await.is_err());
}

#[tokio::test]
async fn a_review_in_flight_outlives_the_listener() {
    let (webhook, body) = (Webhook::start().await, valid_body());
    let (mut idle, mut slow) = (webhook.connect().await, webhook.connect().await);
    idle.post("/validate", &body).await.response();
    slow.send(&[head("/validate", body.len()).as_bytes(), &body[..10]].concat()).await;

    webhook.shutdown.cancel();
    idle.closed().await;
    assert!(!webhook.task.is_finished());
    slow.send(&body[10..]).await;
    assert_eq!(slow.reply().await.response()["allowed"], true);
    drop(slow);
    webhook.task.await.unwrap();
}
