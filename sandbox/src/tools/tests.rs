use std::{collections::HashMap, process::Command, sync::Arc};

use futures::FutureExt;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use super::*;
use crate::{
    runtime::{Tasks, loopback_client},
    server::{Request, respond, serve},
};

/// A machine with only `tar` installed, and a release server on loopback.
struct Machine {
    finder: Finder,
    files: Arc<Mutex<HashMap<String, Vec<u8>>>>,
    folder: TempDir,
    _tasks: Tasks,
}

impl Machine {
    fn new() -> Self {
        let (tasks, folder) = (Tasks::default(), TempDir::new().unwrap());
        let files: Arc<Mutex<HashMap<String, Vec<u8>>>> = Arc::default();
        let served = files.clone();
        let handler = move |request: Request| {
            let served = served.lock();
            let file = served.iter().find(|(url, _)| url.ends_with(request.uri().path()));
            std::future::ready(Some(file.map_or(respond(404, ""), |(_, body)| respond(200, body.clone())))).boxed()
        };
        let url = format!("http://{}", serve(&tasks, None, Arc::new(handler)).unwrap());
        let releases = Releases {
            kubernetes: url.clone(),
            etcd: url.clone(),
            helm: url.clone(),
            prometheus: url,
            client: || loopback_client(None),
        };
        let finder = Finder { search_path: vec![folder.path().into()], cache: folder.path().join("cache"), releases };
        Self { finder, files, folder, _tasks: tasks }
    }

    fn add_program(&self, name: &str, script: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        // Written by a child: a file that this process holds open while another test forks cannot be run.
        let write = r#"printf '#!/bin/sh\n%s\n' "$2" > "$1" && chmod +x "$1""#;
        assert!(Command::new("/bin/sh").args(["-c", write, "sh"]).arg(&path).arg(script).status().unwrap().success());
        path
    }

    /// Publishes a release whose binary holds the tool's name, and gives its URL.
    fn release(&self, tool: Tool) -> String {
        let asset = self.finder.releases.asset(tool).unwrap();
        let mut body = tool.name().as_bytes().to_vec();
        let mut checksums = format!("{:x}", Sha256::digest(&body));
        if let Some(member) = &asset.member {
            let path = self.folder.path().join(member);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, body).unwrap();
            body = Command::new("tar").args(["-czf", "-", member]).current_dir(&self.folder).output().unwrap().stdout;
            let name = asset.url.rsplit('/').next().unwrap();
            checksums = format!("0000  another.tar.gz\n{:x}  {name}\n", Sha256::digest(&body));
        }
        self.files.lock().extend([(asset.url.clone(), body), (asset.checksums_url, checksums.into_bytes())]);
        asset.url
    }
}

#[test]
fn an_installed_tool_is_used_as_it_is() {
    let machine = Machine::new();
    let installed = machine.add_program("etcd", "");
    assert_eq!(machine.finder.locate(Tool::Etcd).unwrap(), installed);
    assert!(!machine.finder.cache.exists());
}

#[test]
fn conda_forge_is_preferred_to_a_download() {
    let machine = Machine::new();
    machine.release(Tool::Kubectl);
    machine.add_program("micromamba", "echo broken >&2; exit 1");
    machine
        .add_program("conda", r#"mkdir -p "$8/bin" && echo "$6 $9" > "$8/bin/kubectl" && chmod +x "$8/bin/kubectl""#);
    let installed = machine.finder.locate(Tool::Kubectl).unwrap();
    assert_eq!(fs::read_to_string(installed).unwrap(), "conda-forge kubernetes-client=1.34\n");
}

#[test]
fn lua_from_conda_forge_gets_its_versioned_name() {
    let machine = Machine::new();
    let error = format!("{:#}", machine.finder.locate(Tool::Lua).unwrap_err());
    assert!(error.contains("could not install lua5.1"), "{error}");

    machine.add_program("conda", r#"mkdir -p "$8/bin" && echo "$9" > "$8/bin/lua" && chmod +x "$8/bin/lua""#);
    assert_eq!(fs::read_to_string(machine.finder.locate(Tool::Lua).unwrap()).unwrap(), "lua=5.1\n");
}

#[test]
fn promtool_comes_from_whichever_debian_package_the_release_has() {
    for package in ["promtool", "prometheus"] {
        let machine = Machine::new();
        machine.release(Tool::Promtool);
        machine.add_program("apt-get", &format!(r#"[ "$1 $2" = "download {package}" ] && echo "$2" > "$2.deb""#));
        machine.add_program("dpkg-deb", r#"mkdir -p "$3/usr/bin" && install -m 755 "$2" "$3/usr/bin/promtool""#);
        let installed = machine.finder.locate(Tool::Promtool).unwrap();
        assert!(is_executable(&installed));
        assert_eq!(fs::read_to_string(installed).unwrap(), format!("{package}\n"));
    }
}

#[test]
fn each_tool_is_downloaded_once() {
    let machine = Machine::new();
    let tools = [Tool::Etcd, Tool::ApiServer, Tool::ControllerManager, Tool::Kubectl, Tool::Helm, Tool::Promtool];
    for tool in tools {
        machine.release(tool);
        assert!(is_executable(&machine.finder.locate(tool).unwrap()));
    }
    machine.files.lock().clear();
    for tool in tools {
        assert_eq!(fs::read_to_string(machine.finder.locate(tool).unwrap()).unwrap(), tool.name());
    }
}

#[test]
fn a_download_with_the_wrong_checksum_is_refused_and_not_kept() {
    let machine = Machine::new();
    let url = machine.release(Tool::ApiServer);
    machine.files.lock().insert(url, b"tampered".to_vec());
    let error = format!("{:#}", machine.finder.locate(Tool::ApiServer).unwrap_err());
    assert!(error.contains("SHA-256") && error.contains("KUBEBUILDER_ASSETS"), "{error}");

    machine.release(Tool::ApiServer);
    assert_eq!(fs::read_to_string(machine.finder.locate(Tool::ApiServer).unwrap()).unwrap(), "kube-apiserver");
}
