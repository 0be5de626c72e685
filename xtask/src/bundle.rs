//! Standalone binaries for a GPU host with no Rust toolchain.

use anyhow::Result;
use xshell::{Shell, cmd};

pub(crate) fn run(sh: &Shell) -> Result<()> {
    let packages = ["runner", "bench", "examples"].map(|name| format!("--package={name}"));
    let build =
        cmd!(sh, "cargo build --release {packages...} --bins --examples --features examples/cuda");
    let messages = build.arg("--message-format=json-render-diagnostics").read()?;
    let folder = sh.create_dir("bundle")?;
    for message in messages.lines() {
        if let Some(binary) =
            serde_json::from_str::<serde_json::Value>(message)?["executable"].as_str()
        {
            sh.copy_file(binary, &folder)?;
        }
    }
    println!("bundled in {}", folder.display());
    Ok(())
}
