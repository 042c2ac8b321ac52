// The consumer of kafkajs's own examples. cell.py describes the job.
const fs = require("node:fs");
const path = require("node:path");
const { setTimeout } = require("node:timers/promises");
const { Kafka } = require("kafkajs");

async function runJob(file) {
  console.log(`job started ${path.basename(file)}`);
  if (file.endsWith("poison")) {
    throw new Error("the job failed");
  }
  while (fs.existsSync(file)) {
    await setTimeout(100);
  }
  console.log(`job finished ${path.basename(file)}`);
}

async function main() {
  const { BOOTSTRAP, GROUP, TOPIC } = process.env;
  const consumer = new Kafka({ brokers: [BOOTSTRAP] }).consumer({ groupId: GROUP });
  process.once("SIGTERM", () => consumer.disconnect().finally(() => process.exit()));
  await consumer.connect();
  await consumer.subscribe({ topic: `${TOPIC}.queue` });
  await consumer.run({ eachMessage: ({ message }) => runJob(message.value.toString()) });
}
main();
