package main

import (
	"log"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const confirmEvery = 2000

func amqpChannel(r *run) *amqp.Channel {
	return get(get(amqp.Dial("amqp://guest:guest@" + r.Address)).Channel())
}

func declare(r *run, channel *amqp.Channel) amqp.Queue {
	return get(channel.QueueDeclare(r.Topic, true, false, false, false, amqp.Table{"x-queue-type": "quorum"}))
}

func amqpFill(r *run) {
	channel := amqpChannel(r)
	declare(r, channel)
	must(channel.Confirm(false))
	var open []*amqp.DeferredConfirmation
	for serial := range r.Records {
		message := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: r.value(serial)}
		open = append(open, get(channel.PublishWithDeferredConfirm("", r.Topic, true, false, message)))
		for len(open) > confirmEvery || (serial == r.Records-1 && len(open) > 0) {
			if !open[0].Wait() {
				log.Fatal("RabbitMQ refused a message")
			}
			open = open[1:]
		}
	}
}

// amqpWorker acks a quarter of its prefetch at a time, so that its window never runs dry.
func amqpWorker(r *run, group int) {
	channel := amqpChannel(r)
	must(channel.Qos(r.Batch, 0, false))
	deliveries := get(channel.Consume(r.Topic, "", false, false, false, false, nil))
	var last uint64
	unacked := 0
	for r.over.Err() == nil {
		select {
		case <-r.over.Done():
		case delivery := <-deliveries:
			fresh, _ := r.work(group, nil, delivery.Body)
			r.count(fresh)
			last = delivery.DeliveryTag
			unacked++
		}
		if unacked > 0 && (unacked >= r.Batch/4 || r.over.Err() != nil) {
			must(channel.Ack(last, true))
			unacked = 0
		}
	}
	must(channel.Close())
}

// AMQP confirms no ack. But the channels are closed, so a message without one is back in the queue.
func amqpCheckEmpty(r *run) {
	channel := amqpChannel(r)
	for declare(r, channel).Consumers > 0 {
		time.Sleep(time.Millisecond)
	}
	if left := declare(r, channel).Messages; left > 0 {
		log.Fatalf("RabbitMQ still has %d messages", left)
	}
}
