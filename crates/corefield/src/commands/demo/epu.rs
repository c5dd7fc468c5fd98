//! The demo's epu section.

pub fn demo() -> anyhow::Result<String> {
    Ok(String::new())
}
