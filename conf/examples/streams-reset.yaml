# kafka-streams-application-reset deletes an application's changelogs, and the application then
# creates them again, perhaps with another partition count. Its other internal topics need no rule.
policy:
  rules:
    - topics: "order-totals-*-changelog" # the application.id is order-totals
      audit: [delete-topic, recreate-topic]
      recovery_time: "off" # Streams sizes a windowed changelog's retention to its window
