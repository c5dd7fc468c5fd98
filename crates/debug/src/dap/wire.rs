//! The protocol's framing, and the fields of its messages.

use std::io::{BufRead, Read, Write};

use serde_json::{Value, json};

use crate::{Error, Result, refuse};

const MAX_HEADER_BYTES: u64 = 1024;
const MAX_MESSAGE_BYTES: u64 = 4 << 20;

/// The next message, or `None` if the editor has gone.
pub fn read(input: &mut dyn BufRead) -> Result<Option<Value>> {
    let (mut header, mut len) = ((&mut *input).take(MAX_HEADER_BYTES), None);
    loop {
        let mut line = Vec::new();
        if header.read_until(b'\n', &mut line)? == 0 {
            match header.limit() {
                0 => refuse!("the header of a message from the editor is too long"),
                _ => return Ok(None),
            }
        }
        let line = String::from_utf8_lossy(&line);
        match line.trim().split_once(':') {
            Some((name, value)) if name.eq_ignore_ascii_case("content-length") => {
                len = value.trim().parse().ok()
            }
            None if line.trim().is_empty() => break,
            None if header.limit() > 0 => {
                refuse!("this is not the Debug Adapter Protocol: {:?}", line.trim())
            }
            _ => {}
        }
    }
    let Some(len @ ..=MAX_MESSAGE_BYTES) = len else {
        refuse!("a message from the editor needs a Content-Length, of at most 4 MiB");
    };
    let mut body = Vec::new();
    input.take(len).read_to_end(&mut body)?;
    let message = serde_json::from_slice(&body);
    message
        .map(Some)
        .map_err(|cause| Error::new(format!("a message from the editor is not JSON: {cause}")))
}

/// Numbers and writes messages.
pub struct Outbox<'a> {
    output: &'a mut dyn Write,
    sent: u64,
}

impl<'a> Outbox<'a> {
    pub fn new(output: &'a mut dyn Write) -> Self {
        Self { output, sent: 0 }
    }

    fn send(&mut self, mut message: Value) -> Result {
        self.sent += 1;
        message["seq"] = self.sent.into();
        let body = message.to_string();
        self.output
            .write_all(format!("Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes())?;
        Ok(self.output.flush()?)
    }

    pub fn event(&mut self, name: &str, body: Value) -> Result {
        self.send(json!({"type": "event", "event": name, "body": body}))
    }

    /// Shows text in the editor's console.
    pub fn print(&mut self, category: &str, text: &str) -> Result {
        self.event("output", json!({"category": category, "output": text}))
    }

    pub fn respond(&mut self, request: &Value, answer: Result<Value>) -> Result {
        let mut response = json!({
            "type": "response",
            "request_seq": request["seq"],
            "command": request["command"],
            "success": answer.is_ok(),
        });
        match answer {
            Ok(body) => response["body"] = body,
            Err(error) => (response["message"], response["body"]) = (error.0.into(), json!({})),
        }
        self.send(response)
    }
}

/// The arguments of a request.
pub trait Fields {
    fn text(&self, name: &str) -> Result<&str>;
    fn number(&self, name: &str) -> Result<u32>;
    /// The items of a list, which may be absent.
    fn list(&self, name: &str) -> &[Value];
}

fn lacks(name: &str, kind: &str) -> Error {
    Error::new(format!("the request needs `{name}`, {kind}"))
}

impl Fields for Value {
    fn text(&self, name: &str) -> Result<&str> {
        self[name].as_str().ok_or_else(|| lacks(name, "a string"))
    }

    fn number(&self, name: &str) -> Result<u32> {
        let number = self[name].as_u64().and_then(|number| number.try_into().ok());
        number.ok_or_else(|| lacks(name, "a whole number of 32 bits"))
    }

    fn list(&self, name: &str) -> &[Value] {
        self[name].as_array().map_or(&[], Vec::as_slice)
    }
}

/// The address that the reference in field `name` and its `offset` make.
pub fn address(arguments: &Value, name: &str) -> Result<u32> {
    let text = arguments.text(name)?;
    let base = text
        .strip_prefix("0x")
        .map_or_else(|| text.parse(), |digits| u32::from_str_radix(digits, 16));
    match base {
        Ok(base) => Ok(base.wrapping_add(arguments["offset"].as_i64().unwrap_or(0) as u32)),
        Err(_) => refuse!("`{text}` is not an address"),
    }
}

pub fn reference(address: u32) -> String {
    format!("{address:#010x}")
}
