// OpenJDK with a platform thread per connection: Web PORT DIRECTORY
import java.io.*;
import java.net.*;
import java.nio.file.*;
import java.util.concurrent.*;
public class Web {
  static final ConcurrentHashMap<Socket, Thread> open = new ConcurrentHashMap<>();
  static int overflow(int depth) { return overflow(depth + 1) + 1; }
  static void serve(Socket socket, String www, boolean recurse) {
    try (socket) {
      if (recurse)  // the JVM's guard pages must work on this stack
        try { overflow(0); } catch (StackOverflowError expected) {}
      socket.setTcpNoDelay(true);
      var in = new BufferedReader(new InputStreamReader(socket.getInputStream()));
      var out = new BufferedOutputStream(socket.getOutputStream());
      for (String line, header; (line = in.readLine()) != null; out.flush()) {
        while ((header = in.readLine()) != null && !header.isEmpty()) {}
        byte[] body = Files.readAllBytes(Path.of(www, line.split(" ")[1]));
        out.write(("HTTP/1.1 200 OK\r\nContent-Length: " + body.length + "\r\n\r\n").getBytes());
        out.write(body);
      }
    } catch (IOException closed) {
    } finally { open.remove(socket); }
  }
  public static void main(String[] args) throws IOException {
    Runtime.getRuntime().addShutdownHook(new Thread(() -> {
      try {
        for (var entry : open.entrySet()) { entry.getKey().close(); entry.getValue().join(); }
        System.out.println("stopped");
      } catch (Exception e) { e.printStackTrace(); }
    }));
    var listener = new ServerSocket(Integer.parseInt(args[0]), 4096, InetAddress.getLoopbackAddress());
    for (int count = 0; ; count++) {
      Socket socket = listener.accept();
      boolean recurse = count % 64 == 0;
      Thread thread = new Thread(() -> serve(socket, args[1], recurse));
      open.put(socket, thread);
      thread.start();
    }
  }
}
