//! Generating the committed PTX from the CUDA C++ sources.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use xshell::{Shell, cmd};

use crate::nvrtc::Nvrtc;

/// A driver cannot load PTX from a newer toolkit, so this is the oldest driver that we support.
const TOOLKIT: &str = "12.0.140";
/// Each has sources in `cuda/`, whose PTX goes to `ptx/`.
const CRATES: [&str; 4] = ["kernels", "examples", "runner", "bench"];

/// One compilation of a source file.
struct Variant {
    source: PathBuf,
    name: String,
    defines: Vec<String>,
}

/// Regenerates the PTX, or with `check` fails if that would change it.
pub(crate) fn run(sh: &Shell, check: bool) -> Result<()> {
    let tools = fetch_tools(sh)?;
    let nvrtc = Nvrtc::load(&tools.join("cuda_nvrtc/lib"))?;
    let root = sh.current_dir();
    for name in CRATES {
        let folder = root.join(name).join("ptx");
        let variants = variants(sh, &root.join(name).join("cuda"))?;
        let generate = |variant: &Variant| {
            let ptx = compile(&nvrtc, &root, variant)?;
            assemble(&tools.join("cuda_nvcc/bin/ptxas"), &variant.name, &ptx)?;
            Ok((folder.join(&variant.name).with_extension("ptx"), ptx))
        };
        let mut files = variants.par_iter().map(generate).collect::<Result<BTreeMap<_, _>>>()?;
        if name == "kernels" {
            files.insert(folder.join("catalog.rs"), catalog(&variants)?);
        }
        if check {
            let mut paths = sh.read_dir(&folder)?.into_iter().chain(files.keys().cloned());
            let stale =
                paths.find(|path| fs::read_to_string(path).ok().as_ref() != files.get(path));
            ensure!(
                stale.is_none(),
                "{:?} is stale: run `cargo xtask ptx`",
                stale.unwrap_or_default()
            );
        } else {
            sh.remove_path(&folder)?;
            files.iter().try_for_each(|(path, text)| sh.write_file(path, text))?;
        }
        println!(
            "{name}: {} modules {}",
            variants.len(),
            if check { "are current" } else { "written" }
        );
    }
    Ok(())
}

/// Installs NVIDIA's own wheels of NVRTC and `ptxas` under `target/`.
fn fetch_tools(sh: &Shell) -> Result<PathBuf> {
    let folder = sh.current_dir().join(format!("target/cuda-{TOOLKIT}"));
    if !folder.join("nvidia/cuda_nvcc/bin/ptxas").exists() {
        let wheels = ["nvrtc", "nvcc"].map(|tool| format!("nvidia-cuda-{tool}-cu12=={TOOLKIT}"));
        cmd!(
            sh,
            "python3 -m pip install --quiet --no-deps --upgrade --target {folder} {wheels...}"
        )
        .run()
        .context("fetching the CUDA compiler needs Linux on x86-64, and Python with pip")?;
    }
    Ok(folder.join("nvidia"))
}

/// Each `.cu` file in each combination that its line `// variants: A=x,y B=z` lists, the last
/// varying fastest.
fn variants(sh: &Shell, folder: &Path) -> Result<Vec<Variant>> {
    let mut all = Vec::new();
    for source in
        sh.read_dir(folder)?.into_iter().filter(|path| path.extension() == Some("cu".as_ref()))
    {
        let text = sh.read_file(&source)?;
        let line =
            text.lines().find_map(|line| line.strip_prefix("// variants:")).unwrap_or_default();
        let mut combinations = vec![(stem(&source), Vec::new())];
        for choice in line.split_whitespace() {
            let (key, values) =
                choice.split_once('=').with_context(|| format!("no = in {choice:?}"))?;
            let extend = |(name, defines): &(String, Vec<String>), value| {
                (format!("{name}_{value}"), [&defines[..], &[format!("-D{key}={value}")]].concat())
            };
            combinations =
                combinations.iter().flat_map(|c| values.split(',').map(|v| extend(c, v))).collect();
        }
        all.extend(combinations.into_iter().map(|(name, defines)| Variant {
            source: source.clone(),
            name,
            defines,
        }));
    }
    Ok(all)
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into()
}

fn compile(
    nvrtc: &Nvrtc,
    root: &Path,
    Variant { source, name, defines }: &Variant,
) -> Result<String> {
    let mut options =
        vec!["-arch=compute_70".into(), "-std=c++17".into(), format!("-DNAME={name}")];
    options.extend(
        ["kernels/cuda", "kernels/include"]
            .map(|folder| format!("-I{}", root.join(folder).display())),
    );
    options.extend_from_slice(defines);
    nvrtc.compile(&format!("{}.cu", stem(source)), &fs::read_to_string(source)?, &options)
}

/// NVRTC does not check inline PTX; `ptxas` does.
fn assemble(ptxas: &Path, name: &str, ptx: &str) -> Result<()> {
    let sh = Shell::new()?;
    let folder = sh.create_temp_dir()?;
    let input = folder.path().join(name).with_extension("ptx");
    sh.write_file(&input, ptx)?;
    sh.change_dir(folder.path());
    Ok(cmd!(sh, "{ptxas} -arch=sm_70 --warning-as-error {input}").quiet().run()?)
}

/// The Rust source that embeds the modules, as an array for each source file.
fn catalog(variants: &[Variant]) -> Result<String> {
    let mut text = "// Generated by `cargo xtask ptx`.\n\nuse crate::Module;\n\n".to_owned();
    writeln!(
        text,
        "/// The number of modules.\npub const MODULE_COUNT: usize = {};",
        variants.len()
    )?;
    let mut ids = 0..;
    for file in variants.chunk_by(|a, b| a.source == b.source) {
        writeln!(
            text,
            "\npub(crate) static {}: [Module; {}] = [",
            stem(&file[0].source).to_uppercase(),
            file.len()
        )?;
        for (Variant { name, .. }, id) in file.iter().zip(&mut ids) {
            let ptx = format!(r#"concat!(include_str!("{name}.ptx"), "\0")"#);
            writeln!(text, r#"    Module {{ id: {id}, name: c"{name}", ptx: {ptx} }},"#)?;
        }
        writeln!(text, "];")?;
    }
    Ok(text)
}
