//! How the binary is linked. Starting the process is most of what an idle tick costs.

use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=src/build.rs");
    println!("cargo::rerun-if-changed=src/startup-functions.txt");
    if setting("CARGO_CFG_TARGET_ENV") != "gnu" {
        return Ok(());
    }
    // Loading the unwinder as libgcc_s would be 3% of an idle tick. A static build has it already.
    if !setting("CARGO_CFG_TARGET_FEATURE").contains("crt-static") {
        println!("cargo::rustc-link-arg-bins=-Wl,--push-state,--whole-archive,-l:libgcc_eh.a,--pop-state");
    }
    // The two default linkers read the script. Others, such as mold and gold, may not.
    let has_own_linker = !setting("RUSTC_LINKER").is_empty()
        || ["linker", "fuse-ld", "ld-path"]
            .iter()
            .any(|flag| setting("CARGO_ENCODED_RUSTFLAGS").contains(flag));
    if setting("PROFILE") == "release" && !has_own_linker {
        let script = format!("{}/startup.ld", setting("OUT_DIR"));
        fs::write(&script, startup_script())?;
        println!("cargo::rustc-link-arg-bins=-T{script}");
    }
    Ok(())
}

fn setting(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// Puts the functions that are called most side by side. Linux maps code in pieces of 64 KiB or more, so scattered
/// they would bring in most of the binary. A name that no longer exists does no harm.
fn startup_script() -> String {
    let names = include_str!("startup-functions.txt").lines().filter(|line| !line.starts_with('#'));
    let sections: String = names.map(|name| format!("*(.text.{name}* .text.unlikely.{name}*)\n")).collect();
    format!("SECTIONS {{ .text.startup : {{\n{sections}}} }} INSERT BEFORE .text;\n")
}
