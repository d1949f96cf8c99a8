//! Links the unwinder into the binary. Loading it as libgcc_s would be 3% of an idle tick.

fn main() {
    println!("cargo::rerun-if-changed=src/build.rs");
    let setting = |name| std::env::var(name).unwrap_or_default();
    // A static build has it already.
    if setting("CARGO_CFG_TARGET_ENV") == "gnu" && !setting("CARGO_CFG_TARGET_FEATURE").contains("crt-static")
    {
        println!("cargo::rustc-link-arg-bins=-Wl,--push-state,--whole-archive,-l:libgcc_eh.a,--pop-state");
    }
}
