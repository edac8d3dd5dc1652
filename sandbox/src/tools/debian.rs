//! Takes one program out of a Debian package. Nothing is installed on the host, so this needs no root.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};

use super::{Tool, progress};
use crate::process::Workspace;

pub(super) fn unpack(apt_get: &Path, dpkg_deb: &Path, tool: Tool, binary: &Path) -> Result<()> {
    progress(format_args!("unpacking {} from the distribution's package", tool.name()));
    let workspace = Workspace::new()?;
    let (lists, archive) = (workspace.path("lists"), workspace.path("archive"));
    fs::create_dir_all(lists.join("partial"))?;
    fs::create_dir(&archive)?;
    // The host's package lists may be stale or absent, and only root can update them.
    let apt = |args: &[&str]| {
        let mut apt = workspace.command(apt_get);
        apt.current_dir(&archive).args(args);
        run(apt.arg(format!("-oDir::State::Lists={}", lists.display())).arg("-oDir::Cache=/dev/null"))
    };
    // One broken source fails the update, and leaves the others usable.
    let updated = apt(&["update"]);
    let mut downloads = tool.debian_packages().iter().map(|package| apt(&["download", package]));
    if !downloads.any(|download| download.is_ok()) {
        updated?;
    }
    let package = fs::read_dir(&archive)?.next();
    let package =
        package.with_context(|| format!("apt-get cannot download {}", tool.debian_packages().join(" or ")))?;
    run(workspace.command(dpkg_deb).arg("--extract").arg(package?.path()).arg(workspace.path("root")))?;
    fs::create_dir_all(binary.parent().unwrap_or(binary))?;
    fs::copy(workspace.path("root/usr/bin").join(tool.name()), binary).context("copy it out of its package")?;
    Ok(())
}

fn run(command: &mut Command) -> Result<()> {
    let output = command.output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{} failed: {}", command.get_program().display(), complaint.trim());
    Ok(())
}
