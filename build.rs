//! Links the executable at a fixed address on Linux, as Go links kustomize and kubectl.
//!
//! A position-independent executable applies about 64,000 relocations at each start, which is a
//! quarter of the time of a small run.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is_gnu_linux = get_target_config("OS") == "linux" && get_target_config("ENV") == "gnu";
    // For a static executable, rustc passes `-static-pie`, which conflicts with `-no-pie`.
    let is_static = get_target_config("FEATURE").contains("crt-static");
    if is_gnu_linux && !is_static {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}

/// Returns the value of the `target_*` configuration option `name`, which is in upper case.
fn get_target_config(name: &str) -> String {
    env::var(format!("CARGO_CFG_TARGET_{name}")).unwrap_or_default()
}
