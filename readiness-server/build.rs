//! Links `src/sidecar/allocator.c` into the program, where the allocator is glibc's. A gateway that embeds the
//! library keeps its own settings.

fn main() {
    println!("cargo::rerun-if-changed=src/sidecar/allocator.c");
    #[cfg(feature = "sidecar")]
    {
        let target = |key| std::env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
        if target("OS") == "linux" && target("ENV") == "gnu" {
            for object in cc::Build::new().file("src/sidecar/allocator.c").compile_intermediates() {
                println!("cargo::rustc-link-arg-bins={}", object.display());
            }
        }
    }
}
