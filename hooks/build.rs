fn main() {
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libeastio.so.{}", env!("CARGO_PKG_VERSION_MAJOR"));
    println!("cargo::rerun-if-changed=build.rs");
}
