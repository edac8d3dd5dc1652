use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};

use parking_lot::Mutex;
use tailkeeper_sandbox::{ObjectExt, Sandbox, patience};

use super::{egress_group, front, ready_service};
use crate::harness::{dedicated_with, operator};
use crate::proxy_group::causes::expect_cause;

const GATE: &str = "tailscale.com/egress-services";

/// Stands in for the cluster network. The Service `gate-good` gets a 200 and the other a 503, until `headers` is set.
fn scripted_network(headers: Arc<Mutex<Option<String>>>) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, (sender, requests)) = (format!("http://{}", listener.local_addr().unwrap()), channel());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<String> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let request = head.into_iter().next().unwrap_or_default();
            let reply = match headers.lock().clone() {
                _ if request.contains("gate-good") => "200 OK".to_owned(),
                None => "503 Service Unavailable".to_owned(),
                Some(headers) => format!("200 OK\r\n{headers}"),
            };
            write!(stream, "HTTP/1.1 {reply}\r\nContent-Length: 0\r\n\r\n").ok();
            if sender.send(request).is_err() {
                return;
            }
        }
    });
    (url, requests)
}

#[test]
fn the_gate_opens_only_when_every_service_leads_to_the_pod() {
    let headers = Arc::new(Mutex::new(None));
    let (url, requests) = scripted_network(headers.clone());
    let w = &dedicated_with(Sandbox::builder()).with_operator(&operator().env("TAILKEEPER_PROBE_PROXY", &url));
    egress_group(w, "gate", 1);
    ready_service(w, "default/gate-good", "gate");
    ready_service(w, "default/gate-bad", "gate");
    w.replace_pod("gate-0");

    // A round has three attempts, so four requests after a change span a whole verdict.
    let mut seen = Vec::new();
    let mut assert_stays_closed = || {
        seen.extend(requests.try_iter());
        seen.extend((0..5).map(|_| requests.recv_timeout(patience()).expect("a probe")));
        assert!(w.get("Pod", "gate-0").condition(GATE).is_null());
    };
    assert_stays_closed();
    expect_cause(w, "ProxyGroup", "gate", "ProbeFailed", "port 9002");
    *headers.lock() = Some("Pod-Ipv4: 192.0.2.1".into());
    assert_stays_closed();
    *headers.lock() = Some(format!("Pod-Ipv4: {}", w.get("Pod", "gate-0")["status"]["podIPs"][0]["ip"].text()));
    w.wait_condition("Pod", "gate-0", GATE, "True");
    w.wait_condition("ProxyGroup", "gate", "Ready", "True");

    seen.extend(requests.try_iter());
    seen.retain(|request| request.contains("gate-good"));
    let good = front(w, "default/gate-good");
    assert_eq!(seen, [format!("GET http://{}.tailscale.svc.cluster.local:9002/healthz HTTP/1.1", good.name())]);
}
