// Faults, and what the checker found.

const SEVERITIES = ["error", "warning", "advice"];
/** How many findings start unfolded. */
const UNFOLDED = 2;

function findingItem(finding, isOpen) {
  const headline = finding.headline ?? finding.message.split("\n")[0];
  return el("details.finding", { open: isOpen ? "" : null, "data-severity": finding.severity },
    el("summary", {}, el("span.badge", {}, finding.severity), el("code", {}, finding.kind), String(headline)),
    el("pre", {}, finding.message));
}

function findingsCard({ record: { findings } }) {
  if (!findings.length) return null;
  const sorted = largestFirst(findings, (finding) => -SEVERITIES.indexOf(finding.severity));
  const adds = (finding) => finding.severity === "error" && finding.message.includes("\n");
  return card("Findings", "Findings", null, sorted.map((finding, at) => findingItem(finding, at < UNFOLDED && adds(finding))));
}
