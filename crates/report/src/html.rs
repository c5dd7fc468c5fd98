//! What all of corefield's pages share.

/// Makes `text` safe inside an element or a quoted attribute, and keeps a per cent sign on the
/// line of its number.
pub fn escape(text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    text.replace('"', "&quot;").replace('\'', "&#39;").replace(" %", "\u{a0}%")
}

/// A whole, self-contained page in the shared style. `title` is text; `head` and `body` are HTML.
pub fn document(title: &str, head: &str, body: &str) -> String {
    format!(
        "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <link rel=\"icon\" href=\"data:,\">\n<title>{}</title>\n<style>\n{}</style>\n{head}\
         </head><body>\n{body}</body></html>\n",
        escape(title),
        include_str!("../page/base.css"),
    )
}
