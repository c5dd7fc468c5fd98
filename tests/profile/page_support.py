"""A page, open in headless Chromium."""

from selenium.webdriver import ActionChains


class Page:
    def __init__(self, browser, path):
        self.browser = browser
        browser.get(path.as_uri())
        self.settle()

    def settle(self):
        """Waits until the page has drawn itself, and demands a silent console."""
        self.browser.execute_async_script(
            "requestAnimationFrame(() => requestAnimationFrame(() => setTimeout(arguments[0])))"
        )
        assert self.browser.get_log("browser") == []

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return self.browser.execute_script(script, selector)

    def text(self, selector="main"):
        return self.texts(selector)[0]

    def table(self, selector):
        """The text of each cell in the body of the first table there."""
        script = """return [...document.querySelector(arguments[0]).querySelector("tbody").rows]
            .map(row => [...row.cells].map(cell => cell.textContent))"""
        return self.browser.execute_script(script, selector)

    def tiles(self):
        return dict(zip(self.texts(".tiles dt"), self.texts(".tiles dt + dd"), strict=True))

    def press(self, selector, *keys):
        self.browser.execute_script("document.querySelector(arguments[0]).focus()", selector)
        ActionChains(self.browser).send_keys(*keys).perform()
        self.settle()

    def timeline_colours(self, selector="canvas"):
        script = """
            const canvas = document.querySelector(arguments[0]);
            const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
            copy.drawImage(canvas, 0, 0);
            const { data } = copy.getImageData(0, 0, canvas.width, canvas.height);
            return [...new Set(new Uint32Array(data.buffer))].sort();"""
        return self.browser.execute_script(script, selector)

    def try_every_choice(self):
        self.browser.execute_script("""
            const most = document.querySelectorAll(".core").length > 64 ? 3 : 14;
            for (const select of document.querySelectorAll("select")) {
              for (let at = Math.min(select.length, most) - 1; at >= 0; at--) {
                select.selectedIndex = at;
                select.dispatchEvent(new Event("change"));
              }
            }
            for (const button of document.querySelectorAll("main button")) button.click();""")
        self.settle()
