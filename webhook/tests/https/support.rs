//! A running webhook, and a client that sends exactly the bytes it is given.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use rustls::{
    ClientConfig, RootCertStore,
    pki_types::PrivatePkcs8KeyDer,
    sign::{CertifiedKey, SingleCertAndKey},
};
use serde_json::{Value, json};
use tailkeeper_rules::{Lookup, RuleId, Settings, World};
use tailkeeper_webhook::{Admission, Host, Mode, Observation, Outcome, serve};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    task::JoinHandle,
};
use tokio_rustls::{TlsConnector, client::TlsStream};
use tokio_util::sync::CancellationToken;

pub const UID: &str = "705ab4f5-6393-11e8-b7cc-42010a800002";

#[derive(Default)]
pub struct EmptyCluster {
    pub observed: Mutex<Vec<(Outcome, Vec<RuleId>)>>,
}

impl Host for EmptyCluster {
    fn with_lookup(&self, review: &mut dyn FnMut(&dyn Lookup)) {
        review(&World::default());
    }

    fn observe(&self, observation: &Observation) {
        let rules = observation.findings.iter().map(|finding| finding.rule).collect();
        self.observed.lock().unwrap().push((observation.outcome, rules));
    }
}

pub struct Webhook {
    pub address: SocketAddr,
    pub host: Arc<EmptyCluster>,
    pub shutdown: CancellationToken,
    pub task: JoinHandle<()>,
    connector: TlsConnector,
}

impl Webhook {
    pub async fn start() -> Self {
        Self::start_with(Mode::Enforce, Settings::default()).await
    }

    #[expect(deprecated, reason = "ring is the provider that kube brings")]
    pub async fn start_with(mode: Mode, settings: Settings) -> Self {
        let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        let (cert, key) = (made.cert.der().clone(), PrivatePkcs8KeyDer::from(made.signing_key.serialize_der()));
        let mut roots = RootCertStore::empty();
        roots.add(cert.clone()).unwrap();
        let client = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
        let key = CertifiedKey::from_der(vec![cert], key.into(), client.crypto_provider()).unwrap();

        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, host) = (listener.local_addr().unwrap(), Arc::new(EmptyCluster::default()));
        let (admission, shutdown) = (Admission { settings, mode, host: host.clone() }, CancellationToken::new());
        let task = tokio::spawn(serve(listener, Arc::new(SingleCertAndKey::from(key)), admission, shutdown.clone()));
        Self { address, host, shutdown, task, connector: Arc::new(client).into() }
    }

    pub async fn connect(&self) -> Client {
        let stream = TcpStream::connect(self.address).await.unwrap();
        stream.set_nodelay(true).unwrap();
        Client(BufReader::new(self.connector.connect("localhost".try_into().unwrap(), stream).await.unwrap()))
    }

    /// The `response` to a review that must get one.
    pub async fn ask(&self, path: &str, review: &Value) -> Value {
        self.connect().await.post(path, review.to_string().as_bytes()).await.response()
    }
}

pub struct Client(pub BufReader<TlsStream<TcpStream>>);

impl Client {
    pub async fn send(&mut self, bytes: &[u8]) {
        self.0.write_all(bytes).await.unwrap();
        self.0.flush().await.unwrap();
    }

    pub async fn post(&mut self, path: &str, body: &[u8]) -> Reply {
        self.send(&[head(path, body.len()).as_bytes(), body].concat()).await;
        self.reply().await
    }

    pub async fn reply(&mut self) -> Reply {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(self.0.read_line(&mut head).await.unwrap(), 0, "closed after {head:?}");
        }
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
        self.0.read_exact(&mut body).await.unwrap();
        Reply { status: head[9..12].parse().unwrap(), closes: head.contains("connection: close"), body }
    }

    /// Waits for the server to close, and fails if it sends anything more.
    pub async fn closed(mut self) {
        assert!(self.0.read_u8().await.is_err());
    }
}

pub struct Reply {
    pub status: u16,
    pub closes: bool,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn response(&self) -> Value {
        assert_eq!(self.status, 200, "{}", String::from_utf8_lossy(&self.body));
        let review: Value = serde_json::from_slice(&self.body).unwrap();
        assert_eq!(
            (&review["apiVersion"], &review["kind"]),
            (&json!("admission.k8s.io/v1"), &json!("AdmissionReview"))
        );
        assert_eq!(review["response"]["uid"], UID);
        review["response"].clone()
    }
}

pub fn head(path: &str, length: usize) -> String {
    format!(
        "POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {length}\r\n\r\n"
    )
}

/// The creation of a ProxyGroup.
pub fn review(spec: Value) -> Value {
    let kind = json!({"group": "tailscale.com", "version": "v1alpha1", "kind": "ProxyGroup"});
    let object = json!({"metadata": {"name": "pool"}, "spec": spec});
    let request =
        json!({"uid": UID, "kind": kind, "name": "pool", "operation": "CREATE", "object": object, "oldObject": null});
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}

pub fn valid_body() -> Vec<u8> {
    review(json!({"type": "egress"})).to_string().into()
}
