// `corefield debug --dap`, driven by the client with which VS Code's own adapters are tested.
const assert = require("node:assert/strict");
const { spawn, spawnSync } = require("node:child_process");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { test } = require("node:test");
const { DebugClient } = require("@vscode/debugadapter-testsupport");

const [adapter] = require("../../editors/vscode/package.json").contributes.debuggers;
const PROGRAMS = path.join(__dirname, "programs");
const env = { ...process.env, PATH: `${path.dirname(process.env.COREFIELD)}:${process.env.PATH}` };

/** The line of a program that has this comment. */
function place(name, mark) {
  const file = path.join(PROGRAMS, name);
  const lines = fs.readFileSync(file, "utf8").split("\n");
  return { path: file, line: 1 + lines.findIndex((text) => text.includes(`/* ${mark} */`)) };
}

/** Starts the adapter as the VS Code extension does. */
function connect(context) {
  const child = spawn(adapter.program, adapter.args, { env, stdio: ["pipe", "pipe", "inherit"] });
  context.after(() => child.kill());
  const client = new DebugClient();
  client.defaultTimeout = 60000;
  client.connect(child.stdout, child.stdin);
  client.printed = { stdout: "", stderr: "", console: "" };
  client.on("output", ({ body }) => (client.printed[body.category] += body.output));
  client.ask = async (command, given) => (await client.send(command, given)).body;
  client.until = async (event, command, given) =>
    (await Promise.all([client.waitForEvent(event), client.send(command, given)]))[0].body;
  client.open = async (configuration) => {
    await client.initializeRequest();
    await client.until("initialized", "launch", { cwd: PROGRAMS, cflags: "-O0", ...configuration });
  };
  client.top = async (threadId) => (await client.ask("stackTrace", { threadId })).stackFrames[0];
  client.inside = async ({ variablesReference }) => {
    const { variables } = await client.ask("variables", { variablesReference });
    return Object.fromEntries(variables.map((variable) => [variable.name, variable]));
  };
  return client;
}

test("breakpoints, steps in both directions, variables and the exit", async (context) => {
  const client = connect(context);
  const call = place("calls.c", "call");
  const stopped = client.waitForEvent("stopped");
  await client.hitBreakpoint({ program: call.path, cflags: "-O0" }, call);
  const { threadId } = (await stopped).body;
  const steps = { stepIn: "test", next: "base", stepBack: "test", stepOut: "call" };
  for (const [command, mark] of Object.entries(steps)) {
    await Promise.all([
      client.assertStoppedLocation("step", place("calls.c", mark)),
      client.send(command, { threadId }),
    ]);
  }

  const frameId = (await client.top(threadId)).id;
  const [locals, globals, registers] = (await client.ask("scopes", { frameId })).scopes;
  assert.equal((await client.inside(locals)).limit.value, "3");
  assert.equal((await client.inside(registers)).r0.value, "0x1");
  const { triangle, word } = await client.inside(globals);
  const { corners, next } = await client.inside(triangle);
  assert.equal((await client.inside(corners))["[2]"].value, "{x = -5, y = 6}");
  assert.equal((await client.inside(next)).colour.value, "RED");

  const { memoryReference } = word;
  await client.ask("writeMemory", { memoryReference, offset: 1, data: btoa("a") });
  assert.equal(atob((await client.ask("readMemory", { memoryReference, count: 4 })).data), "mash");
  const { variablesReference } = locals;
  await client.ask("setVariable", { variablesReference, name: "limit", value: "limit + 1" });
  const hover = (expression) => client.ask("evaluate", { expression, frameId, context: "hover" });
  await assert.rejects(hover("limit = 9"));
  assert.equal((await hover("limit")).result, "4");

  await client.ask("setBreakpoints", { source: { path: call.path }, breakpoints: [] });
  assert.equal((await client.until("exited", "continue", { threadId })).exitCode, 1 + 2 + 6 + 24);
  assert.equal(client.printed.stdout, "total 33\n");
  await client.disconnectRequest();
});

test("cores are threads, and a data breakpoint sees another core's write", async (context) => {
  const client = connect(context);
  await client.open({ program: "mesh.c", cores: "2x2" });
  const breakpoints = [{ name: "churn", condition: "$row == 0 && $col == 1" }, { name: "nowhere" }];
  const answer = await client.ask("setFunctionBreakpoints", { breakpoints });
  assert.deepEqual(answer.breakpoints.map((it) => it.verified), [true, false]);
  const { threadId } = await client.until("stopped", "configurationDone");
  assert.equal(threadId, 0x809);
  const { threads } = await client.ask("threads");
  assert.deepEqual(threads.map((it) => it.id), [0x808, 0x809, 0x848, 0x849]);

  const frame = await client.top(threadId);
  const memoryReference = frame.instructionPointerReference;
  const range = { memoryReference, instructionOffset: -3, instructionCount: 6 };
  const { instructions } = await client.ask("disassemble", range);
  assert.deepEqual([instructions.length, instructions[3].address], [6, memoryReference]);
  const { dataId } = await client.ask("dataBreakpointInfo", { name: "mailbox", frameId: frame.id });
  await client.ask("setDataBreakpoints", { breakpoints: [{ dataId }] });
  assert.equal((await client.until("stopped", "continue", { threadId })).reason, "data breakpoint");
  assert.match(client.printed.console, /mailbox = 42 \(was 0\).*\n.*written by core 0x808/);

  const origin = { expression: "`origin", context: "repl" };
  assert.equal((await client.until("stopped", "evaluate", origin)).threadId, 0x808);
  assert.equal((await client.top(0x808)).line, place("mesh.c", "post").line);
  const back = await client.until("stopped", "reverseContinue", { threadId });
  assert.deepEqual([back.threadId, back.hitBreakpointIds], [0x809, [answer.breakpoints[0].id]]);
});

test("a fault is an exception, and an endless run can be paused", async (context) => {
  const client = connect(context);
  await client.open({ program: "faults.c", args: ["wild"] });
  const { reason, threadId } = await client.until("stopped", "configurationDone");
  assert.equal(reason, "exception");
  assert.equal((await client.ask("exceptionInfo", { threadId })).exceptionId, "unmapped");
  assert.equal((await client.top(threadId)).line, place("faults.c", "wild").line);
  assert.equal((await client.until("exited", "continue", { threadId })).exitCode, 1);

  const endless = connect(context);
  await endless.open({ program: "faults.c", args: ["endless"], stopOnEntry: true });
  assert.equal((await endless.until("stopped", "configurationDone")).reason, "entry");
  await endless.continueRequest({ threadId });
  assert.equal((await endless.until("stopped", "pause", { threadId })).reason, "pause");
});

test("without debugging, a fault ends the run", async (context) => {
  for (const [mistake, message] of [["wild", /0x40000000/], ["hang", /deadlock/], ["bkpt", /BKPT/]]) {
    const client = connect(context);
    client.on("stopped", () => assert.fail("it stopped"));
    await client.open({ program: "faults.c", args: [mistake], noDebug: true, stopOnEntry: true });
    const terminated = client.waitForEvent("terminated");
    assert.equal((await client.until("exited", "configurationDone")).exitCode, 1);
    await terminated;
    assert.match(client.printed.stderr, message);
  }
});

function scratch(context) {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), "corefield-"));
  context.after(() => fs.rmSync(folder, { recursive: true }));
  return folder;
}

test("an array comes whole, or in the part that is asked for", async (context) => {
  const [client, cwd] = [connect(context), scratch(context)];
  const source = "short some[5000] = {[4999] = 7}; char many[300000]; int main(void) { return 0; }";
  fs.writeFileSync(path.join(cwd, "arrays.c"), source);
  await client.open({ program: "arrays.c", cwd });
  await client.ask("setFunctionBreakpoints", { breakpoints: [{ name: "main" }] });
  const { threadId } = await client.until("stopped", "configurationDone");
  const [, globals] = (await client.ask("scopes", { frameId: (await client.top(threadId)).id })).scopes;
  const { some, many } = await client.inside(globals);
  const elements = async ({ variablesReference }, range) =>
    (await client.ask("variables", { variablesReference, ...range })).variables;
  for (const [range, length] of [[{}, 5000], [{ count: 0 }, 5000], [{ start: 100, count: 4900 }, 4900]]) {
    const all = await elements(some, range);
    assert.deepEqual([all.length, all.at(-1).name, all.at(-1).value], [length, "[4999]", "7"]);
  }
  await assert.rejects(elements(many), /at most 262144 elements, not 300000/);
  assert.equal((await elements(many, { start: 299990 })).length, 10);
});

/** A folder with the host program `asker`, and two programs for it to load. */
function hostFolder(context) {
  const cwd = scratch(context);
  const script = `eval "$(corefield sdk env)"; tools=$EPIPHANY_HOME/tools/host
    gcc "$0/asker.c" -I$tools/include -L$tools/lib -le-hal -o asker
    e-gcc -g "$0/doubler.c" -T $EPIPHANY_HOME/bsps/current/internal.ldf -o doubler.elf
    cp "$0/doubler.c" later.c
    e-gcc -g later.c -T $EPIPHANY_HOME/bsps/current/internal.ldf -o later.elf`;
  assert.equal(spawnSync("sh", ["-ec", script, PROGRAMS], { cwd, env }).status, 0);
  return cwd;
}

test("a pending breakpoint is announced once the host has loaded its code", async (context) => {
  const [client, cwd] = [connect(context), hostFolder(context)];
  const events = [];
  client.on("breakpoint", ({ body }) => events.push(body));
  await client.open({ host: "sh", args: ["-c", "./asker doubler.elf; ./asker later.elf"], cwd, cflags: null });
  const { line } = place("doubler.c", "answer");
  const source = { path: path.join(cwd, "later.c") };
  const [pending] = (await client.ask("setBreakpoints", { source, breakpoints: [{ line }] })).breakpoints;
  assert.deepEqual([pending.verified, pending.reason], [false, "pending"]);
  const { threadId, hitBreakpointIds } = await client.until("stopped", "configurationDone");
  assert.deepEqual(hitBreakpointIds, [pending.id]);
  const told = () => events.map(({ reason, breakpoint: it }) => [reason, it.id, it.verified, it.line]);
  assert.deepEqual(told(), [["changed", pending.id, true, line]]);
  await client.until("exited", "continue", { threadId });
  assert.equal(events.length, 1);
});

test("a host program's cores can be debugged, and its output is passed on", async (context) => {
  const [client, cwd] = [connect(context), hostFolder(context)];
  await client.open({ host: "./asker", args: ["doubler.elf"], cwd, cflags: null });
  const answer = place("doubler.c", "answer");
  await client.ask("setBreakpoints", { source: answer, breakpoints: [answer] });
  const { threadId } = await client.until("stopped", "configurationDone");
  assert.equal(threadId, 0x809);
  assert.equal((await client.until("exited", "continue", { threadId })).exitCode, 0);
  assert.equal(client.printed.stdout, "answer 42\n");
});

test("mistakes are explained", async (context) => {
  const client = connect(context);
  await client.initializeRequest();
  await assert.rejects(client.launchRequest({}), /needs either `program` or `host`/);
  await assert.rejects(client.launchRequest({ program: "missing.elf" }), /missing.elf/);
  await assert.rejects(client.launchRequest({ program: "a.c", cores: "many" }), /--cores/);
  await assert.rejects(client.stackTraceRequest({ threadId: 1 }), /no program has been launched/);
  await assert.rejects(client.send("frobnicate"), /frobnicate/);
});
