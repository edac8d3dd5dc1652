//! The decisions, on a simulated clock, judged by a real verifier.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::ByteString;
use rustls::RootCertStore;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use serde_json::json;

use crate::authority::{Authorities, SecretData};
use crate::leaf::Leaf;
use crate::rotation::Rotation;
use crate::{Certificates, Lifetimes, Settings, Source, cluster};

/// Three replicas and an API server that is slow to notice a new `caBundle`.
struct World {
    settings: Settings,
    now: Timestamp,
    at: Instant,
    secret: SecretData,
    writes: usize,
    /// The front is what the API server trusts.
    bundles: VecDeque<Vec<u8>>,
    replicas: [(Rotation, Option<Arc<Leaf>>); 3],
    leaves: usize,
}

const STEP: Duration = Duration::from_secs(5);
const LAG_STEPS: usize = 3;

impl World {
    /// A CA lasts 360 s, a leaf 30 s, propagation 30 s.
    fn started() -> Self {
        let mut world = Self {
            settings: Settings { lifetimes: Lifetimes::for_ca(Duration::from_secs(360)), ..Settings::new("ns") },
            now: "2030-01-01T00:00:00Z".parse().unwrap(),
            at: Instant::now(),
            secret: SecretData::new(),
            writes: 0,
            bundles: VecDeque::new(),
            replicas: Default::default(),
            leaves: 0,
        };
        (0..LAG_STEPS).for_each(|_| world.step());
        world
    }

    fn step(&mut self) {
        (self.now, self.at) = (self.now + STEP, self.at + STEP);
        for (rotation, served) in &mut self.replicas {
            let stored = Authorities::from_data(&self.secret);
            let wanted = stored.renewed(&rotation.authorities, self.now, self.settings.lifetimes).unwrap();
            assert_eq!(wanted != stored, stored.is_due(self.now, self.settings.lifetimes));
            if wanted != stored {
                self.secret = wanted.to_data();
                self.writes += 1;
            }
            rotation.authorities = wanted;
            rotation.note_injected(self.at);
            if let Some(leaf) = rotation.renew(&self.settings, self.now, self.at).unwrap() {
                *served = Some(leaf);
                self.leaves += 1;
            }
        }
        self.bundles.push_back(self.secret["ca.crt"].0.clone());
        if self.bundles.len() > LAG_STEPS {
            self.bundles.pop_front();
        }
    }

    fn trusted(&self) -> Vec<CertificateDer<'static>> {
        CertificateDer::pem_slice_iter(&self.bundles[0]).map(Result::unwrap).collect()
    }

    fn assert_every_replica_is_trusted(&self) {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.trusted());
        #[expect(deprecated, reason = "ring is the provider that kube brings")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build().unwrap();
        let now = UnixTime::since_unix_epoch(self.now.as_duration().unsigned_abs());
        for (_, leaf) in &self.replicas {
            let (leaf, name) = (&leaf.as_ref().unwrap().key.cert[0], "tailkeeper.ns.svc".try_into().unwrap());
            verifier.verify_server_cert(leaf, &[], &name, &[], now).unwrap_or_else(|e| panic!("{}: {e}", self.now));
        }
    }

    fn run_trusted(&mut self, steps: usize) {
        for _ in 0..steps {
            self.step();
            self.assert_every_replica_is_trusted();
        }
    }
}

#[test]
fn every_replica_stays_trusted_through_rotations_and_restarts() {
    let mut world = World::started();
    let mut seen = HashSet::new();
    for step in 0..130 {
        // One replica restarts at every step, and so in every phase.
        world.replicas[2] = Default::default();
        world.run_trusted(1);
        assert!(world.trusted().len() <= 2, "step {step}");
        seen.extend(world.trusted());
    }
    // Three CAs were made and two expired.
    assert_eq!((seen.len(), world.writes), (3, 5));
}

#[test]
fn a_replica_serves_with_a_p256_key() {
    let world = World::started();
    let leaf = world.replicas[0].1.as_ref().unwrap();
    assert!(leaf.key.key.choose_scheme(&[rustls::SignatureScheme::ECDSA_NISTP256_SHA256]).is_some());
}

#[test]
fn nothing_is_written_or_signed_before_it_is_due() {
    let mut world = World::started();
    world.run_trusted(1);
    assert_eq!((world.writes, world.leaves), (1, 3));
    world.run_trusted(1);
    assert_eq!((world.writes, world.leaves), (1, 6));
}

#[test]
fn a_lost_ca_is_replaced_with_no_gap_and_soon_distrusted() {
    let damages: [fn(&mut SecretData); 3] = [
        SecretData::clear,
        |secret| drop(secret.insert("ca.key".into(), ByteString(b"junk".to_vec()))),
        |secret| secret.get_mut("ca.crt").unwrap().0.truncate(200),
    ];
    for damage in damages {
        let mut world = World::started();
        let old = world.trusted();
        world.run_trusted(2);
        damage(&mut world.secret);
        world.run_trusted(35);
        assert!(world.trusted().len() == 1 && world.trusted() != old);
        assert_eq!(world.secret.keys().collect::<Vec<_>>(), ["ca.crt", "ca.key"]);
    }
}

#[test]
fn a_jump_of_the_wall_clock_is_survived() {
    for hours in [1000, -1000] {
        let mut world = World::started();
        world.now += jiff::SignedDuration::from_hours(hours);
        (0..LAG_STEPS).for_each(|_| world.step());
        world.run_trusted(10);
    }
}

#[test]
fn injection_touches_only_bundles_that_differ() {
    let configuration = |webhooks| json!({ "metadata": { "resourceVersion": "7" }, "webhooks": webhooks });
    let patch = |webhooks| cluster::injection(&serde_json::from_value(configuration(webhooks)).unwrap(), &json!("new"));
    let right = json!({ "clientConfig": { "caBundle": "new" } });
    assert_eq!(patch(json!([right])), None);
    assert_eq!(
        json!(patch(json!([right, { "clientConfig": {} }]))),
        json!([
            { "op": "add", "path": "/webhooks/1/clientConfig/caBundle", "value": "new" },
            { "op": "add", "path": "/metadata/resourceVersion", "value": "7" },
        ])
    );
}

#[test]
fn a_mounted_pair_is_swapped_only_when_whole() {
    let folder = tempfile::tempdir().unwrap();
    let (certificate, key) = (folder.path().join("tls.crt"), folder.path().join("tls.key"));
    let [old, new] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["a".to_owned()]).unwrap());
    let problem = || Certificates::mounted(&certificate, &key).err().unwrap().to_string();
    assert!(problem().contains("tls.crt: No such file"));
    std::fs::write(&certificate, old.cert.pem()).unwrap();
    std::fs::write(&key, "").unwrap();
    assert!(problem().contains("tls.key: it holds no unencrypted PEM private key"));

    std::fs::write(&key, old.signing_key.serialize_pem()).unwrap();
    let certificates = Certificates::mounted(&certificate, &key).unwrap();
    let Source::Mounted(files) = &*certificates.source else { panic!("not mounted") };
    let served = || certificates.served.leaf.load_full().unwrap().key.cert[0].clone();
    std::fs::write(&certificate, new.cert.pem()).unwrap();
    assert!(files.reload(&certificates.served).unwrap_err().to_string().contains("does not belong"));
    assert!(certificates.is_ready() && served() == *old.cert.der());
    std::fs::write(&key, new.signing_key.serialize_pem()).unwrap();
    files.reload(&certificates.served).unwrap();
    assert_eq!(served(), *new.cert.der());
}
