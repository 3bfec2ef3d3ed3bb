package org.apache.spark.network.yarn;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.File;
import java.io.IOException;
import java.net.URL;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.yarn.server.api.ApplicationInitializationContext;
import org.apache.hadoop.yarn.server.api.ApplicationTerminationContext;
import org.apache.hadoop.yarn.server.api.AuxiliaryService;
import org.apache.spark.network.TransportContext;
import org.apache.spark.network.crypto.AuthServerBootstrap;
import org.apache.spark.network.sasl.ShuffleSecretManager;
import org.apache.spark.network.server.TransportServer;
import org.apache.spark.network.server.TransportServerBootstrap;
import org.apache.spark.network.shuffle.ExternalBlockHandler;
import org.apache.spark.network.shuffledb.DB;
import org.apache.spark.network.shuffledb.DBBackend;
import org.apache.spark.network.shuffledb.DBIterator;
import org.apache.spark.network.shuffledb.StoreVersion;
import org.apache.spark.network.util.DBProvider;
import org.apache.spark.network.util.MapConfigProvider;
import org.apache.spark.network.util.TransportConf;

/**
 * Stands in for the class of this name in Spark's yarn-shuffle jar, to compile and test against. It
 * is never shipped.
 *
 * <p>Its methods and first three fields are those of Spark's that Faro relies on. Serving,
 * authentication and the database of executors are Spark's own classes. It has no metrics and
 * merges no pushed blocks.
 */
public class YarnShuffleService extends AuxiliaryService {
  private static final String SECRET_OF = "secret of ";

  ExternalBlockHandler blockHandler;
  ShuffleSecretManager secretManager;
  private TransportServer shuffleServer;

  private DB secrets;

  public YarnShuffleService() {
    super("spark_shuffle");
  }

  @Override
  protected void serviceInit(Configuration given) throws Exception {
    Configuration conf = new Configuration(given);
    URL own = Thread.currentThread().getContextClassLoader().getResource("spark-shuffle-site.xml");
    if (own != null) {
      conf.addResource(own);
    }
    super.serviceInit(conf);

    Map<String, String> settings = new TreeMap<>(conf.getValByRegex("^spark\\."));
    TransportConf transport = new TransportConf("shuffle", new MapConfigProvider(settings));
    blockHandler = new ExternalBlockHandler(transport, database("executors"));
    List<TransportServerBootstrap> bootstraps = new ArrayList<>();
    if (conf.getBoolean("spark.authenticate", false)) {
      secretManager = new ShuffleSecretManager();
      recoverSecrets();
      bootstraps.add(new AuthServerBootstrap(transport, secretManager));
    }
    int port = conf.getInt("spark.shuffle.service.port", 7337);
    shuffleServer =
        new TransportContext(transport, blockHandler, true).createServer(port, bootstraps);
  }

  private File database(String name) {
    return new File(getRecoveryPath().toUri().getPath(), name);
  }

  private void recoverSecrets() throws IOException {
    StoreVersion version = new StoreVersion(1, 0);
    secrets =
        DBProvider.initDB(DBBackend.LEVELDB, database("secrets"), version, new ObjectMapper());
    try (DBIterator entries = secrets.iterator()) {
      entries.seek(SECRET_OF.getBytes(UTF_8));
      entries.forEachRemaining(entry ->
          secretManager.registerApp(
              new String(entry.getKey(), UTF_8).substring(SECRET_OF.length()),
              new String(entry.getValue(), UTF_8)));
    }
  }

  @Override
  public void initializeApplication(ApplicationInitializationContext context) {
    if (secretManager != null) {
      String application = context.getApplicationId().toString();
      String secret = UTF_8.decode(context.getApplicationDataForService().duplicate()).toString();
      secrets.put((SECRET_OF + application).getBytes(UTF_8), secret.getBytes(UTF_8));
      secretManager.registerApp(application, secret);
    }
  }

  @Override
  public void stopApplication(ApplicationTerminationContext context) {
    String application = context.getApplicationId().toString();
    if (secretManager != null) {
      secrets.delete((SECRET_OF + application).getBytes(UTF_8));
      secretManager.unregisterApp(application);
    }
    blockHandler.applicationRemoved(application, false);
  }

  @Override
  protected void serviceStop() {
    if (shuffleServer != null) {
      shuffleServer.close();
      blockHandler.close();
    }
  }

  @Override
  public ByteBuffer getMetaData() {
    return ByteBuffer.allocate(0);
  }
}
