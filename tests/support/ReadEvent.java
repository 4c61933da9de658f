import java.io.File;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.message.BinaryMessageDecoder;

/** Prints, as JSON, the single-object event on standard input. The argument is the schema file. */
public class ReadEvent {
  public static void main(String[] arguments) throws Exception {
    Schema schema = new Schema.Parser().parse(new File(arguments[0]));
    GenericRecord event =
        new BinaryMessageDecoder<GenericRecord>(GenericData.get(), schema).decode(System.in);
    System.out.write(event.toString().getBytes("UTF-8"));
    System.out.flush();
  }
}
