use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};

use tailkeeper_sandbox::{Hold, ObjectExt, Sandbox, patience};

use super::{egress_group, ready_service, roll, wait_entries, wait_listed};
use crate::harness::{dedicated_with, operator};

/// Stands in for the cluster network. Health probes pass; each tunnel's address and open socket are handed over.
fn network() -> (String, Receiver<(String, TcpStream)>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, (sender, tunnels)) = (format!("http://{}", listener.local_addr().unwrap()), channel());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<String> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            match head.first().and_then(|line| line.strip_prefix("CONNECT ")?.split(' ').next()) {
                Some(address) => drop(sender.send((address.to_owned(), stream))),
                None => drop(write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")),
            }
        }
    });
    (url, tunnels)
}

#[test]
fn a_new_pod_is_listed_only_after_one_connection_to_each_target() {
    let ((url, tunnels), service) = (network(), "default/warm-a");
    let spec = operator().env("TAILKEEPER_PROBE_PROXY", &url);
    let w = dedicated_with(Sandbox::builder()).with_operator(&spec);
    let _no_periodic_sync = w.kubelet().hold("warm-*", Hold::Sync);
    egress_group(&w, "warm", 2);
    for service in [service, "default/warm-b"] {
        ready_service(&w, service, "warm");
        wait_listed(&w, service, &["warm-0", "warm-1"]);
    }
    assert!(tunnels.try_recv().is_err(), "a Pod that was running connected to a target");

    w.replace_pod("warm-1");
    let (address, mut tunnel) = tunnels.recv_timeout(patience()).expect("a connection");
    let ip = w.get("Pod", "warm-1")["status"]["podIP"].text().to_owned();
    let entries = wait_entries(&w, "warm", |_| true);
    let mut ports = entries.as_object().unwrap().values().map(|entry| &entry["ports"][0]["matchPort"]);
    assert!(ports.any(|port| address == format!("{ip}:{port}")), "{address}");
    w.settle("warm");
    wait_listed(&w, service, &["warm-0"]);
    assert_ne!(w.get("Pod", "warm-1").condition("Ready")["status"], "True");

    write!(tunnel, "HTTP/1.1 200 OK\r\n\r\n").unwrap();
    wait_listed(&w, service, &["warm-0", "warm-1"]);
    w.wait_condition("Pod", "warm-1", "Ready", "True");
    assert!(tunnels.try_recv().is_err(), "two Services with one target got a connection each");

    let w = w.with_operator(&spec.env("TAILKEEPER_EGRESS_WARM_UP", "false"));
    roll(&w, "warm", &["warm-1", "warm-0"]);
    assert!(tunnels.try_recv().is_err(), "it is switched off");
    w.assert_nothing_forbidden();
}
