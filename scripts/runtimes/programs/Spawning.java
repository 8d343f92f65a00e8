// A servlet that answers with a child's output. The JVM reaps that child on another thread.
import jakarta.servlet.http.*;
import java.io.IOException;

public class Spawning extends HttpServlet {
  @Override
  protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
    Process child = new ProcessBuilder("cat", "www" + request.getRequestURI()).start();
    byte[] body = child.getInputStream().readAllBytes();
    try {
      if (child.waitFor() != 0) throw new IOException("cat failed");
    } catch (InterruptedException stopping) {
      throw new IOException(stopping);
    }
    response.setContentLength(body.length);
    response.getOutputStream().write(body);
  }
}
