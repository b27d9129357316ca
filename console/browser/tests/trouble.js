import assert from "node:assert/strict";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";

import { column, eventually, fact, scenario } from "../fixture.js";
import { Replica } from "../replica.js";

/** Carries bytes from another local port, as `kubectl port-forward` does, and can break off. */
async function forward(address) {
  const [host, port] = address.split(":");
  const sockets = new Set();
  let isOpen = true;
  const server = createServer((socket) => {
    if (!isOpen) return socket.destroy();
    sockets.add(socket);
    pipeline(socket, connect(port, host), socket, () => sockets.delete(socket));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const setOpen = (open) => {
    isOpen = open;
    sockets.forEach((socket) => socket.destroy());
  };
  return {
    url: `http://localhost:${server.address().port}/`,
    setOpen,
    close: () => server.close(),
  };
}

scenario(
  "with nothing to show, a page says what to do",
  async ({ visit, see }) => {
    await visit();
    await see("No queues yet");
    await see("inorder dev -f queueset.yaml");
    await visit("queue?name=missing");
    await see("No queue, workflow or subscription is named “missing”.");
    await visit("no/such/page?%");
    await see("No queues yet");
  },
  { start: Replica.empty },
);

scenario(
  "it works through a forwarded port, says when that breaks, and recovers",
  async ({ t, replica, page, open, see, press, dialog }) => {
    const tunnel = await forward(replica.ports.console);
    t.after(tunnel.close);
    await open(`${tunnel.url}#/queue?name=emails`);
    await press("Send a test message");
    await press("Send", dialog);
    await eventually(() => column(page, "State"), ["Ready"]);

    tunnel.setOpen(false);
    await see(/The replica does not answer.*The page shows what was true/);
    await see("Not updating");
    assert.deepEqual(await column(page, "State"), ["Ready"]);
    await replica.send("emails", {});
    tunnel.setOpen(true);
    await eventually(() => column(page, "State"), ["Ready", "Ready"]);
    await page.getByText("does not answer").waitFor({ state: "detached" });
  },
);

scenario(
  "members show their lag, and are listed even without a leader",
  async ({ t, replica, page, visit, see }) => {
    const others = await Promise.all([Replica.member(), Replica.member()]);
    t.after(() => Promise.all(others.map((other) => other.stop())));
    await visit("members");
    await see("This replica belongs to no cluster.");
    await Replica.form([replica, ...others]);
    await see("3 of 3 voters caught up · can lose 1");
    assert.deepEqual((await column(page, "Role")).sort(), ["Leader", "Voter", "Voter"]);

    await others[0].stop();
    await replica.send("emails", {});
    const lost = page.getByRole("row").filter({ hasText: others[0].ports.peer });
    await lost.getByText("Does not answer").waitFor();
    await eventually(async () => Number(await lost.getByRole("cell").nth(3).innerText()) > 0, true);
    await page.keyboard.press("q");
    await see(`${others[0].ports.peer} does not answer`);

    await others[1].stop();
    await page.getByRole("link", { name: "See members" }).click();
    await see("No leader answers.");
    assert.deepEqual(await column(page, "Health"), ["Unknown", "Unknown", "Unknown"]);
  },
  { start: Replica.member },
);

async function trio(t, replica) {
  const others = await Promise.all([Replica.member(), Replica.member()]);
  t.after(() => Promise.all(others.map((other) => other.stop())));
  await Replica.form([replica, ...others]);
  return others;
}

scenario(
  "a removed replica says so, here and on the command line",
  async ({ t, replica, page, visit, see }) => {
    const [other] = await trio(t, replica);
    await visit("members");
    await see("3 of 3 voters caught up");
    await other.cli("cluster", "remove", replica.ports.peer);
    await see("This replica is removed: its cluster no longer lists it");
    assert.equal(await fact(page, "State"), "Removed");
    assert.match(await replica.cli("cluster", "status", "--local"), /State: +removed/);
    assert.match(await other.cli("cluster", "status", "--local"), /State: +(leader|follower)/);
  },
  { start: Replica.member },
);

scenario(
  "a leader that has lost its quorum does not call itself the leader",
  async ({ t, replica, page, open, see }) => {
    const members = [replica, ...(await trio(t, replica))];
    let leader;
    await eventually(async () => {
      const views = await Promise.all(
        members.map((member) => member.cli("cluster", "status", "--local")),
      );
      leader = members[views.findIndex((view) => /State: +leader/.test(view))];
      return Boolean(leader);
    }, true);
    await Promise.all(members.filter((member) => member !== leader).map((member) => member.stop()));
    await open(`${leader.url}#/members`);
    await see("No leader answers.");
    await eventually(async () => (await fact(page, "State")) === "Leader", false);
    assert.doesNotMatch(await leader.cli("cluster", "status", "--local"), /State: +leader/);
  },
  { start: Replica.member },
);
