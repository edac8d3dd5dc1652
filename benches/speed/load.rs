//! A lean load generator for AdmissionReviews: one thread, requests built once, and replies compared as bytes.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustls::pki_types::{CertificateDer, ServerName, pem::PemObject};
use serde_json::{Value, json};
use tailkeeper_sandbox::{ObjectExt, Sandbox, patience};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream};

use crate::workload;

pub const SERVER_NAME: &str = "tailkeeper.tailscale.svc";
/// The Ingress under review, and its backend.
pub const SHOP: &str = "shop";

pub struct Review {
    pub body: Value,
    /// The field that a denial must name.
    fault: Option<&'static str>,
}

/// Ten creations as `kubectl apply` makes them: eight valid, one with a bad tag and one with two TLS hosts.
pub fn reviews(sandbox: &Sandbox) -> Result<Vec<Review>> {
    let mut manifest = workload::ingress(SHOP, "ingress-0");
    manifest["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] =
        manifest.to_string().into();
    // The API server adds the managed fields and defaults that a webhook would see.
    let stored = dry_run_create(sandbox, &manifest)?.object;
    let review = |index: usize| {
        let mut object = stored.clone();
        let fault = match index {
            3 => Some(("/metadata/annotations/tailscale.com~1tags", json!("tag:k8s,web"), "tailscale.com/tags")),
            7 => Some(("/spec/tls/0/hosts", json!([SHOP, "store"]), "spec.tls")),
            _ => None,
        };
        if let Some((pointer, value, _)) = &fault {
            *object.pointer_mut(pointer).context(*pointer)? = value.clone();
        }
        let kind = json!({"group": "networking.k8s.io", "version": "v1", "kind": "Ingress"});
        let resource = json!({"group": "networking.k8s.io", "version": "v1", "resource": "ingresses"});
        let request = json!({
            "uid": format!("0df28fbd-5f5f-41e8-bc74-36e6bb28081{index}"), "name": SHOP, "namespace": "default",
            "kind": kind, "resource": resource, "requestKind": kind, "requestResource": resource,
            "operation": "CREATE", "object": object, "oldObject": null, "dryRun": false,
            "userInfo": {"username": "deployer", "groups": ["developers", "system:authenticated"]},
            "options": {"apiVersion": "meta.k8s.io/v1", "kind": "CreateOptions", "fieldManager": "kubectl"},
        });
        let body = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
        Ok(Review { body, fault: fault.map(|(.., field)| field) })
    };
    (0..10).map(review).collect()
}

pub fn dry_run_create(
    sandbox: &Sandbox,
    ingress: &Value,
) -> Result<tailkeeper_sandbox::Reply, tailkeeper_sandbox::ApiError> {
    sandbox.cluster().request("POST", "/apis/networking.k8s.io/v1/namespaces/default/ingresses?dryRun=All", ingress)
}

impl Review {
    fn check(&self, reply: &[u8]) -> Result<()> {
        let reply: Value = serde_json::from_slice(reply)?;
        let response = &reply["response"];
        let is_right = response["uid"] == self.body["request"]["uid"]
            && response["allowed"] == self.fault.is_none()
            && response["warnings"].is_null()
            && self.fault.is_none_or(|field| response["status"]["message"].text().contains(field));
        ensure!(is_right, "a wrong reply: {reply}");
        Ok(())
    }
}

pub struct Server {
    pub addr: SocketAddr,
    pub path: &'static str,
    pub ca_pem: String,
}

impl Server {
    /// Keeps each connection busy for `span`, and gives the latency of every review.
    pub fn load(&self, reviews: &[Review], connections: usize, span: Duration) -> Result<Vec<Duration>> {
        let run = async {
            let mut streams = futures::future::try_join_all((0..connections).map(|_| self.connect())).await?;
            let (mut exchanges, mut buffer) = (Vec::new(), Vec::new());
            for review in reviews {
                let request = self.request(review);
                let reply = exchange(&mut streams[0], &request, &mut buffer).await?;
                review.check(reply)?;
                exchanges.push((request, reply.to_vec()));
            }
            let (exchanges, end) = (Arc::new(exchanges), Instant::now() + span);
            let clients = streams.into_iter().enumerate().map(|(i, stream)| repeat(stream, exchanges.clone(), i, end));
            let latencies = clients.collect::<tokio::task::JoinSet<_>>().join_all().await;
            Ok(latencies.into_iter().collect::<Result<Vec<_>>>()?.concat())
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async { tokio::time::timeout(span + patience(), run).await })?
    }

    fn request(&self, review: &Review) -> Vec<u8> {
        let (path, body) = (self.path, review.body.to_string());
        let headers =
            format!("Host: {SERVER_NAME}\r\nContent-Type: application/json\r\nContent-Length: {}", body.len());
        format!("POST {path} HTTP/1.1\r\n{headers}\r\n\r\n{body}").into_bytes()
    }

    async fn connect(&self) -> Result<TlsStream<TcpStream>> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(self.ca_pem.as_bytes()).flatten());
        #[expect(deprecated, reason = "it picks ring, the provider that kube brings")]
        let config = rustls::ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
        let stream = TcpStream::connect(self.addr).await?;
        stream.set_nodelay(true)?;
        Ok(TlsConnector::from(Arc::new(config)).connect(ServerName::try_from(SERVER_NAME)?, stream).await?)
    }
}

/// A request, and the body of its checked reply.
type Exchange = (Vec<u8>, Vec<u8>);

async fn repeat(
    mut stream: TlsStream<TcpStream>,
    all: Arc<Vec<Exchange>>,
    first: usize,
    end: Instant,
) -> Result<Vec<Duration>> {
    let (mut latencies, mut buffer) = (Vec::new(), Vec::with_capacity(4096));
    for (request, expected) in all.iter().cycle().skip(first) {
        let started = Instant::now();
        if started >= end {
            break;
        }
        let reply = exchange(&mut stream, request, &mut buffer).await?;
        latencies.push(started.elapsed());
        ensure!(reply == expected, "a reply changed under load: {}", reply.escape_ascii());
    }
    Ok(latencies)
}

async fn exchange<'a>(stream: &mut TlsStream<TcpStream>, request: &[u8], buffer: &'a mut Vec<u8>) -> Result<&'a [u8]> {
    stream.write_all(request).await?;
    stream.flush().await?;
    buffer.clear();
    loop {
        if stream.read_buf(buffer).await? == 0 {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        let Some(head_length) = buffer.windows(4).position(|bytes| bytes == b"\r\n\r\n") else { continue };
        let head = std::str::from_utf8(&buffer[..head_length])?;
        ensure!(head.starts_with("HTTP/1.1 200"), "a refusal: {}", buffer.escape_ascii());
        let mut headers = head.lines().filter_map(|line| line.split_once(": "));
        let (_, length) = headers.find(|(name, _)| name.eq_ignore_ascii_case("content-length")).context("no length")?;
        if buffer.len() >= head_length + 4 + length.parse::<usize>()? {
            return Ok(&buffer[head_length + 4..]);
        }
    }
}
