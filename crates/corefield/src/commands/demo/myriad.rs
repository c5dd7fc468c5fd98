//! The demo's myriad section.

pub fn demo() -> anyhow::Result<String> {
    Ok(String::new())
}
