//! Proving the install: what each library depends on, and a stranger's program built against them.

use std::path::Path;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Each library, and the crates that it must not depend on.
const LIBRARIES: [(&str, &[&str]); 5] = [
    ("backend-api", &["rayon", "cudarc", "backend-cpu", "backend-cuda", "kernels", "conformance"]),
    ("backend-cpu", &["cudarc", "backend-cuda", "kernels"]),
    ("backend-cuda", &["backend-cpu"]),
    ("kernels", &["cudarc", "backend-api"]),
    ("conformance", &["backend-cpu", "backend-cuda"]),
];

/// What another crate in the build may ask of cudarc, and whether `backend-cuda` then keeps its
/// default feature. cudarc does not compile with two CUDA versions.
const NEIGHBOURS: [(&str, bool); 2] = [("dynamic-linking", true), ("cuda-13000", false)];

pub(crate) fn run(sh: &Shell) -> Result<()> {
    let root = sh.current_dir();
    for (name, strangers) in LIBRARIES {
        check_lacks(sh, &["--all-features", "--package", name], strangers)?;
    }
    let packages = LIBRARIES.map(|(name, _)| format!("--package={name}"));
    cmd!(sh, "cargo package --quiet --allow-dirty --no-verify {packages...}").run()?;

    let outside = sh.create_temp_dir()?;
    let _outside = sh.push_dir(outside.path());
    let _target = sh.push_env("CARGO_TARGET_DIR", root.join("target/consumer"));
    let mut patches = String::from("[patch.crates-io]\n");
    for (name, _) in LIBRARIES {
        // Packages date every file alike, which would make cargo take an older build for current.
        cmd!(sh, "tar -xmzf {root}/target/package/{name}-{VERSION}.crate").quiet().run()?;
        patches += &format!("{name}.path = '{name}-{VERSION}'\n");
    }
    // A repository of its own holds the files as they are now, whatever the checkout's history.
    let repository = outside.path().join("repository.git");
    cmd!(sh, "git init --quiet --bare {repository}").quiet().run()?;
    let git = || {
        cmd!(
            sh,
            "git -C {root} --git-dir={repository} --work-tree=. -c user.name=xtask -c user.email="
        )
    };
    git().args(["add", "--all"]).quiet().run()?;
    git().args(["commit", "--quiet", "--no-gpg-sign", "--message=Snapshot"]).quiet().run()?;
    let packaged = format!("version = '{VERSION}'");
    for (source, rest) in
        [(&packaged, &*patches), (&format!("git = 'file://{}'", repository.display()), "")]
    {
        write_program(sh, &root, source, rest)?;
        check_lacks(sh, &[], &["cudarc", "backend-cuda", "kernels"])?;
        cmd!(sh, "cargo run --quiet --features all").run()?;
    }
    for (feature, defaults) in NEIGHBOURS {
        println!("beside cudarc/{feature}");
        let cudarc = format!(
            "cudarc = {{ version = '0.19', default-features = false, features = ['{feature}'] }}"
        );
        let source = format!("{packaged}, default-features = {defaults}");
        write_program(sh, &root, &source, &format!("{cudarc}\n{patches}"))?;
        cmd!(sh, "cargo check --quiet --features all").run()?;
    }
    Ok(())
}

/// Fails if the package that `arguments` pick depends on any of `strangers`.
fn check_lacks(sh: &Shell, arguments: &[&str], strangers: &[&str]) -> Result<()> {
    let tree =
        cmd!(sh, "cargo tree --quiet --edges normal,build --prefix none {arguments...}").read()?;
    let names: Vec<_> = tree.lines().filter_map(|line| line.split(' ').next()).collect();
    let known = strangers.iter().find(|stranger| names.contains(stranger));
    ensure!(known.is_none(), "{} must not depend on {}", names[0], known.unwrap_or(&""));
    Ok(())
}

/// Writes a program that takes the libraries from `source`, and whose manifest ends with `rest`.
fn write_program(sh: &Shell, root: &Path, source: &str, rest: &str) -> Result<()> {
    let manifest = format!(
        "package = {{ name = 'consumer', edition = '2024' }}
        features.all = ['dep:backend-cuda', 'dep:conformance']
        [dependencies]
        backend-api = {{ {source} }}
        backend-cpu = {{ {source} }}
        backend-cuda = {{ {source}, optional = true }}
        conformance = {{ {source}, optional = true }}
        {rest}"
    );
    sh.write_file("Cargo.toml", manifest)?;
    Ok(sh.write_file("src/main.rs", sh.read_file(root.join("xtask/consumer/main.rs"))?)?)
}
