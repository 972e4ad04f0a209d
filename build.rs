use std::env;
use std::process::Command;

fn main() {
    // These folders are embedded, and Cargo would not otherwise notice a new file in them.
    println!("cargo::rerun-if-changed=providers.d");
    println!("cargo::rerun-if-changed=roles");
    println!("cargo::rerun-if-changed=flows");
    println!("cargo::rerun-if-changed=launchers.d");

    // Unpacked relocations add 0.7 MiB to every process. An older glibc could not load the binary.
    if target_glibc().is_some_and(|version| version >= (2, 36)) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    // The tests start relay thousands of times, and relocating it takes half of each start.
    // A static binary would crash, as rustc links that as a position-independent one.
    let is_static = env::var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|it| it.contains("crt-static"));
    if env::var("PROFILE").is_ok_and(|it| it == "debug") && !is_static && target_glibc().is_some() {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}

/// Known only when the build is for this machine.
fn target_glibc() -> Option<(u32, u32)> {
    if env::var("HOST") != env::var("TARGET") || env::var("CARGO_CFG_TARGET_ENV").ok()? != "gnu" {
        return None;
    }
    let printed = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout;
    let mut numbers = str::from_utf8(&printed).ok()?.strip_prefix("glibc ")?.trim().split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}
