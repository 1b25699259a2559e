import java.nio.charset.StandardCharsets;
import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/** Produce SERVERS TOPIC: sends each line of the input as a key, and prints the partition that it went to. */
public class Produce {
    public static void main(String[] arguments) throws Exception {
        Map<String, Object> settings = Map.of("bootstrap.servers", arguments[0], "linger.ms", 0);
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            for (String key : new String(System.in.readAllBytes(), StandardCharsets.UTF_8).split("\n")) {
                System.out.println(producer.send(new ProducerRecord<>(arguments[1], key, "")).get().partition());
            }
        }
    }
}
