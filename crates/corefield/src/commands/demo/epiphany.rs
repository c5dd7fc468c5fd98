//! The demo's epiphany section.

pub fn demo() -> anyhow::Result<String> {
    Ok(String::new())
}
