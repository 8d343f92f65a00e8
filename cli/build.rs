//! Builds the library that the command carries. An empty file stands for none.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn main() -> std::io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let bundled = out.join("bundled.so");
    println!("cargo::rerun-if-changed=build.rs");
    if !cfg!(feature = "bundled") || env::var("PROFILE").as_deref() != Ok("release") {
        return fs::write(bundled, []);
    }
    for input in ["src", "hooks", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed=../{input}");
    }
    // A cargo call of its own keeps the command's features, such as `std`, out of the library.
    let target = env::var("TARGET").expect("cargo sets TARGET");
    let status = Command::new(env!("CARGO"))
        .args([
            "build",
            "--release",
            "--locked",
            "--package",
            "eastio-hooks",
            "--target",
            &target,
            "--target-dir",
        ])
        .arg(&out)
        .env_remove("CARGO_BUILD_BUILD_DIR")
        .status()?;
    assert!(status.success(), "libeastio.so did not build");
    fs::copy(out.join(target).join("release/libeastio.so"), bundled).map(drop)
}
