//! Reads a line from the terminal, with the arrow keys and a history.

use std::io::{self, Write};

use ::console::{Key, Term, measure_text_width};
use corefield_fabric::interrupt;

use super::keys::KeyByKey;

pub const PROMPT: &str = "(corefield) ";

const CTRL_D: char = '\u{4}';
const CTRL_K: char = '\u{b}';
const CTRL_U: char = '\u{15}';

#[derive(Default)]
pub struct Prompt {
    history: Vec<String>,
}

impl Prompt {
    /// The next line, or `None` at the end of the input.
    ///
    /// A Ctrl-C from before the line is forgotten. One that follows its echo is for its command.
    pub fn read(&mut self) -> io::Result<Option<String>> {
        let terminal = Term::stdout();
        let (mut line, mut cursor, mut recalled) = (Vec::<char>::new(), 0, self.history.len());
        if !terminal.is_term() {
            // Only the keyboard is a terminal, as under `tee`.
            let mut line = String::new();
            write!(&terminal, "{PROMPT}")?;
            let length = io::stdin().read_line(&mut line)?;
            interrupt::set(false);
            return Ok((length > 0).then_some(line));
        }
        let key_by_key = KeyByKey::begin()?;
        // A guest may have left a line unfinished. This moves to a fresh one only if it has.
        write!(&terminal, "{}\r", " ".repeat(terminal.size().1.into()))?;
        loop {
            draw(&terminal, &line, cursor)?;
            let key = match terminal.read_key_raw() {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
                key => key?,
            };
            match key {
                Key::Enter => break,
                Key::Char(CTRL_D) if line.is_empty() => return writeln!(&terminal).and(Ok(None)),
                Key::CtrlC => (line, cursor) = (Vec::new(), 0),
                Key::ArrowLeft => cursor = cursor.saturating_sub(1),
                Key::ArrowRight => cursor = line.len().min(cursor + 1),
                Key::Home => cursor = 0,
                Key::End => cursor = line.len(),
                Key::Backspace if cursor > 0 => {
                    cursor -= 1;
                    line.remove(cursor);
                }
                Key::Del | Key::Char(CTRL_D) if cursor < line.len() => _ = line.remove(cursor),
                Key::Char(CTRL_K) => line.truncate(cursor),
                Key::Char(CTRL_U) => (line, cursor) = (line.split_off(cursor), 0),
                Key::ArrowUp | Key::ArrowDown => {
                    recalled = match key {
                        Key::ArrowUp => recalled.saturating_sub(1),
                        _ => self.history.len().min(recalled + 1),
                    };
                    line = self
                        .history
                        .get(recalled)
                        .map(|it| it.chars().collect())
                        .unwrap_or_default();
                    cursor = line.len();
                }
                Key::Char(letter) if !letter.is_control() => {
                    line.insert(cursor, letter);
                    cursor += 1;
                }
                _ => {}
            }
        }
        interrupt::set(false);
        drop(key_by_key);
        let line: String = line.into_iter().collect();
        writeln!(&terminal, "\r{PROMPT}{line}\x1b[K")?;
        if !line.trim().is_empty() && self.history.last() != Some(&line) {
            self.history.push(line.clone());
        }
        Ok(Some(line))
    }
}

/// Shows as much of the line around the cursor as fits in one row.
fn draw(mut terminal: &Term, line: &[char], cursor: usize) -> io::Result<()> {
    let room = usize::from(terminal.size().1).saturating_sub(PROMPT.len() + 1).max(1);
    let start = cursor.saturating_sub(room);
    let text = |end: usize| line[start..end].iter().collect::<String>();
    let column = PROMPT.len() + measure_text_width(&text(cursor));
    let row = format!("\r{PROMPT}{}\x1b[K\r\x1b[{column}C", text(line.len().min(start + room)));
    terminal.write_all(row.as_bytes())
}
