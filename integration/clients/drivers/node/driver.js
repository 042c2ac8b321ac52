// The driver of kafkajs. ../../driver.py has the protocol.
'use strict';

const fs = require('node:fs');
const readline = require('node:readline');
const { setTimeout: sleep } = require('node:timers/promises');
const { Kafka, CompressionTypes, ConfigResourceTypes, Partitioners, logLevel } = require('kafkajs');

const POLL_WAIT_MS = 200;
const HEARTBEAT_INTERVAL_MS = 500;

const { bootstrap, login } = JSON.parse(process.argv[2]);
const kafka = new Kafka({
  brokers: bootstrap.split(','),
  connectionTimeout: 30000,
  ssl: login ? { ca: fs.readFileSync(login.ca) } : null,
  sasl: login && { mechanism: login.mechanism, username: login.user, password: login.password },
  logLevel: logLevel.WARN,
  logCreator: () => ({ log }) => console.error(JSON.stringify(log)),
});

class Producer {
  async open({ compression, acks, idempotent, transactional_id }) {
    const codecs = { none: CompressionTypes.None, gzip: CompressionTypes.GZIP };
    this.options = { acks, compression: codecs[compression] };
    this.client = kafka.producer({
      idempotent,
      transactionalId: transactional_id ?? undefined,
      createPartitioner: Partitioners.DefaultPartitioner,
    });
    await this.client.connect();
  }

  async send({ topic, records }) {
    const messages = records.map((r) => ({ ...r, headers: Object.fromEntries(r.headers) }));
    const sent = await (this.transaction ?? this.client).send({ topic, messages, ...this.options });
    const next = new Map(sent.map(({ partition, baseOffset }) => [partition, Number(baseOffset)]));
    return records.map(({ partition }) => {
      const offset = next.get(partition);
      next.set(partition, offset + 1);
      return offset;
    });
  }

  async begin() {
    this.transaction = await this.client.transaction();
  }

  async sendOffsets({ group, topic, partition, offset }) {
    const topics = [{ topic, partitions: [{ partition, offset: String(offset) }] }];
    await this.transaction.sendOffsets({ consumerGroupId: group, topics });
  }

  commit = () => this.transaction.commit();
  abort = () => this.transaction.abort();
  close = () => this.client.disconnect();
}

// A batch's handler lasts from the poll that takes it until the next poll.
class Consumer {
  waiting = [];

  async open({ group, topics, auto_commit, reset }) {
    this.client = kafka.consumer({
      groupId: group,
      heartbeatInterval: HEARTBEAT_INTERVAL_MS,
      maxWaitTimeInMs: POLL_WAIT_MS,
    });
    this.client.on(this.client.events.CRASH, ({ payload }) => {
      if (!payload.restart) this.failure = payload.error;
    });
    await this.client.connect();
    await this.client.subscribe({ topics, fromBeginning: reset === 'earliest' });
    const eachBatch = ({ batch }) =>
      new Promise((finish, abandon) => {
        this.waiting.push({ batch, finish, abandon });
        if (this.closing) this.abandonWaiting();
        this.wake?.();
      });
    // This settles only once the group is joined, which may need other members to be polled.
    this.client.run({ autoCommit: auto_commit, eachBatch }).catch((error) => (this.failure = error));
  }

  abandonWaiting() {
    for (const { abandon } of this.waiting.splice(0)) abandon(new Error('the consumer is closing'));
  }

  async poll() {
    this.polled?.finish();
    if (this.failure) throw this.failure;
    if (this.waiting.length === 0) {
      await Promise.race([sleep(POLL_WAIT_MS), new Promise((wake) => (this.wake = wake))]);
    }
    this.polled = this.waiting.shift();
    const { topic, partition, messages = [] } = this.polled?.batch ?? {};
    return messages.map(({ offset, key, value, headers }) => ({
      topic,
      partition,
      offset: Number(offset),
      key: key?.toString() ?? null,
      value: value?.toString() ?? null,
      headers: Object.entries(headers).map(([name, data]) => [name, data.toString()]),
    }));
  }

  async commit({ topic, partition, offset, metadata }) {
    await this.client.commitOffsets([{ topic, partition, offset: String(offset), metadata }]);
  }

  async close() {
    this.closing = true;
    const stopped = this.client.disconnect();
    this.polled?.finish();
    this.abandonWaiting();
    await stopped;
  }
}

class Admin {
  async open() {
    this.client = kafka.admin();
    await this.client.connect();
  }

  async brokers() {
    const { brokers } = await this.client.describeCluster();
    return Object.fromEntries(brokers.map(({ nodeId, host, port }) => [nodeId, `${host}:${port}`]));
  }

  async createTopic({ topic, partitions }) {
    const topics = [{ topic, numPartitions: partitions, replicationFactor: 1 }];
    if (!(await this.client.createTopics({ topics, waitForLeaders: false, timeout: 30000 }))) {
      // kafkajs turns this one error into its result.
      throw Object.assign(new Error('TOPIC_ALREADY_EXISTS'), { code: 36 });
    }
  }

  async countPartitions({ topic }) {
    return (await this.client.fetchTopicMetadata({ topics: [topic] })).topics[0].partitions.length;
  }

  async addPartitions({ topic, partitions }) {
    await this.client.createPartitions({ topicPartitions: [{ topic, count: partitions }] });
  }

  async setConfig({ topic, key, value }) {
    const configEntries = [{ name: key, value }];
    const resources = [{ type: ConfigResourceTypes.TOPIC, name: topic, configEntries }];
    await this.client.alterConfigs({ resources });
  }

  async getConfig({ topic, key }) {
    const resources = [{ type: ConfigResourceTypes.TOPIC, name: topic, configNames: [key] }];
    const answer = await this.client.describeConfigs({ resources });
    return answer.resources[0].configEntries[0].configValue;
  }

  async deleteTopic({ topic }) {
    await this.client.deleteTopics({ topics: [topic], timeout: 30000 });
  }

  async deleteRecords({ topic, offset }) {
    const partitions = [{ partition: 0, offset: String(offset) }];
    // deleteTopicRecords does not load the topic's metadata by itself.
    await this.client.fetchTopicOffsets(topic);
    await this.client.deleteTopicRecords({ topic, partitions });
  }

  async groups() {
    return (await this.client.listGroups()).groups.map(({ groupId }) => groupId);
  }

  async groupOffset({ group, topic }) {
    const [{ partitions }] = await this.client.fetchOffsets({ groupId: group, topics: [topic] });
    return Number(partitions[0].offset);
  }

  async deleteGroup({ group }) {
    await this.client.deleteGroups([group]);
  }

  close = () => this.client.disconnect();
}

// kafkajs wraps the broker's error in a different way for each call.
function errorCode(error) {
  if (!error) return 0;
  if (Number.isInteger(error.code)) return error.code;
  return errorCode(error.cause ?? error.errors?.[0] ?? error.partitions?.[0]?.error);
}

const kinds = { producer: Producer, consumer: Consumer, admin: Admin };
const objects = new Map();

async function answer(call) {
  try {
    if (call.op === 'open') objects.set(call.handle, new kinds[call.kind]());
    const method = call.op.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
    return { id: call.id, result: (await objects.get(call.handle)[method](call)) ?? null };
  } catch (error) {
    return { id: call.id, error: String(error), code: errorCode(error) };
  }
}

readline
  .createInterface({ input: process.stdin })
  .on('line', async (line) => console.log(JSON.stringify(await answer(JSON.parse(line)))))
  .on('close', () => process.exit(0));
