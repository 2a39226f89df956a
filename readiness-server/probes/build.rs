//! Chooses how processes are read, and links `src/name_services.c` into the two programs where glibc is static.

fn main() {
    println!("cargo::rerun-if-changed=src/name_services.c");
    println!("cargo::rustc-check-cfg=cfg(procfs)");
    let target = |key| std::env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    if target("OS") == "linux" && !cfg!(feature = "portable") {
        println!("cargo::rustc-cfg=procfs");
    }
    #[cfg(feature = "program")]
    if target("OS") == "linux"
        && target("ENV") == "gnu"
        && target("FEATURE").split(',').any(|feature| feature == "crt-static")
    {
        // Nothing calls it, so the linker would leave it out.
        let mut build = cc::Build::new();
        build.file("src/name_services.c").link_lib_modifier("+whole-archive");
        build.compile("name_services");
    }
}
