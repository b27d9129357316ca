// Every message says what really happened.

import assert from "node:assert/strict";

import { eventually, scenario } from "../fixture.js";

const order = (customer) => ({ properties: { customer, orderId: "17" } });

/** An instance that has run its first step, and so owes its onFailure steps. */
async function started(replica, customer) {
  const [id] = await replica.send("fulfil", order(customer));
  await replica.work("fulfil", { complete: {} });
  return id;
}

scenario(
  "cancelling an instance that is already in its onFailure steps says so",
  async ({ replica, page, visit, see, press, dialog }) => {
    const id = await started(replica, "ann");
    await visit(`message?queue=fulfil&id=${id}`);
    await press("Cancel instance");
    await replica.call("Publish", {
      notifications: [{ properties: { type: "order-approved", orderId: "17" } }],
    });
    await replica.work("fulfil", { reject: { error: "card declined" } });
    await press("Cancel instance", dialog);
    await see(`Instance ${id} was not cancelled: it is already in its onFailure steps`);
    await see("Stopped here");
    assert.equal(await page.getByRole("button", { name: "Cancel instance" }).count(), 0);
  },
);

scenario(
  "cancelling a message that was locked meanwhile says that it is not gone yet",
  async ({ replica, visit, see, press, dialog }) => {
    const [id] = await replica.send("emails", {});
    await visit(`message?queue=emails&id=${id}`);
    await press("Cancel message");
    await replica.call("Receive", { queue: "emails" });
    await press("Cancel message", dialog);
    await see(`Message ${id} is locked. It is cancelled when the lock ends`);
  },
);

scenario(
  "dead-letter and discard say before and after that they skip onFailure steps",
  async ({ replica, visit, see, press, dialog }) => {
    const [ann, bob] = [await started(replica, "ann"), await started(replica, "bob")];
    await visit(`message?queue=fulfil&id=${ann}`);
    for (const [verb, done] of [
      ["Dead-letter", "Dead-lettered"],
      ["Discard", "Discarded"],
    ]) {
      await press(verb);
      await dialog.getByText("This skips the onFailure steps").waitFor();
      await press(verb, dialog);
      await see(`${done} instance ${ann}. Its onFailure steps were skipped.`);
    }

    const [unstarted] = await replica.send("fulfil", order("cy"));
    for (const id of [bob, unstarted]) await replica.repair("fulfil", "DEAD_LETTER", id);
    await visit("queue?name=fulfil&tab=dead");
    await press("Discard all");
    await see("This skips the onFailure steps that 1 of them had still to run.");
    await press("Discard all", dialog);
    await see("Discarded 2 dead instances. The onFailure steps of 1 were skipped.");
  },
);

scenario(
  "a publish names a copy that is dead on arrival, and a key that is overridden",
  async ({ replica, page, visit, see, press, dialog }) => {
    const toast = page.getByRole("status");
    await visit();
    await press("Publish a notification");
    await dialog.getByLabel("Properties").fill("type=order-placed\norderId=17");
    await press("Publish", dialog);
    await see(/No receiver will get it\. Dead on arrival: fulfil \d+/);
    assert.equal(await toast.locator(".green").count(), 0);
    assert.equal((await replica.counts("fulfil")).dead, "1");

    await press("Publish a notification");
    await dialog.getByLabel("Properties").fill("type=order-placed\norderId=17\ncustomer=ann");
    await dialog.getByLabel("Key").fill("bob");
    await press("Publish", dialog);
    await see(/Published to 1 receiver.*overrides the key in fulfil \d+/);
  },
);

scenario(
  "a send says when orderBy overrides the typed key",
  async ({ visit, see, press, dialog }) => {
    await visit("queue?name=ledger");
    await press("Send a test message");
    await dialog.getByLabel("Key").fill("bob");
    await dialog.getByLabel("Properties").fill("account=ann");
    await press("Send", dialog);
    await see("under the key ann, not bob: the property account orders this queue.");
  },
);

scenario(
  "a repeat of what was cancelled is not stored until its dedup id is freed",
  async ({ replica, page, visit, see, press, dialog }) => {
    const reminder = { dedupId: "reminder-1" };
    const [id] = await replica.send("emails", reminder);
    async function sendAgain(expected) {
      await visit("queue?name=emails");
      await press("Send a test message");
      await dialog.getByLabel("Dedup id").fill(reminder.dedupId);
      await press("Send", dialog);
      await see(expected);
    }
    await sendAgain(`Nothing was stored: it repeats message ${id}.`);
    await visit(`message?queue=emails&id=${id}`);
    await press("Cancel message");
    await press("Cancel message", dialog);
    await see(`Cancelled message ${id}.`);
    await sendAgain(`that of message ${id}, which was withdrawn`);
    await press("Free dedup id");
    await press("Free dedup id", dialog);
    await see("Its dedup id is free");
    await sendAgain("Sent message");

    await page.getByRole("status").getByRole("link").click();
    await press("Cancel message");
    await dialog.getByLabel("Free its dedup id").check();
    await press("Cancel message", dialog);
    await see(/Cancelled message \d+\. Its dedup id is free/);
    await replica.send("emails", reminder);
    await eventually(async () => (await replica.counts("emails")).ready, "1");
  },
);
