// Many threads under a flight recording, which samples their stacks and reads each one's CPU time.
import java.lang.management.ManagementFactory;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.*;
import jdk.jfr.Configuration;
import jdk.jfr.consumer.*;

public class Recorded {
  static final int THREADS = 100, SAMPLED_THREADS = 50;
  static final long TURN_NANOS = 10_000_000;
  // A few at a time, or they would starve the recorder.
  static final Semaphore turns = new Semaphore(2, true);
  static final Witness loads = new Witness(THREADS), samples = new Witness(SAMPLED_THREADS);
  static final CountDownLatch counted = new CountDownLatch(1);
  static volatile long sink;

  /** The distinct workers that one kind of event has named. */
  static class Witness {
    final Set<String> seen = new HashSet<>();
    final CountDownLatch missing;

    Witness(int wanted) { missing = new CountDownLatch(wanted); }

    void note(RecordedThread thread) {
      String name = thread == null ? null : thread.getJavaName();
      if (name != null && name.startsWith("worker-") && seen.add(name)) missing.countDown();
    }

    boolean isWaiting() { return missing.getCount() > 0; }

    void await(String what) throws InterruptedException {
      if (missing.await(15, TimeUnit.SECONDS)) return;
      System.err.println("wrong: the recording lacks " + what + " of " + missing.getCount() + " threads");
      System.exit(1);
    }
  }

  static void compute() {
    long value = sink;
    for (int step = 0; step < 1_000_000; step++) value = value * 31 + (value >>> 7) + step;
    sink = value;
  }

  static void work() {
    var clock = ManagementFactory.getThreadMXBean();
    try {
      while (samples.isWaiting() || loads.isWaiting()) {
        turns.acquire();
        long end = clock.getCurrentThreadCpuTime() + TURN_NANOS;
        while (clock.getCurrentThreadCpuTime() < end) compute();
        turns.release();
      }
      counted.await();
    } catch (InterruptedException unexpected) {
      throw new AssertionError(unexpected);
    }
  }

  public static void main(String[] args) throws Exception {
    try (var recording = new RecordingStream(Configuration.getConfiguration("profile"))) {
      recording.enable("jdk.ThreadCPULoad").withPeriod(Duration.ofMillis(500));
      recording.onEvent("jdk.ThreadCPULoad", event -> {
        if (event.getFloat("user") + event.getFloat("system") > 0) loads.note(event.getThread());
      });
      recording.onEvent("jdk.ExecutionSample", event -> {
        if (event.getStackTrace().getFrames().get(0).getMethod().getName().equals("compute"))
          samples.note(event.getThread("sampledThread"));
      });
      recording.startAsync();
      var threads = new ArrayList<Thread>();
      for (int index = 0; index < THREADS; index++) threads.add(new Thread(Recorded::work, "worker-" + index));
      threads.forEach(Thread::start);
      loads.await("the CPU load");
      samples.await("stack samples");
      System.out.println("settled");
      System.in.read();
      counted.countDown();
      for (Thread thread : threads) thread.join();
    }
    System.out.println("finished");
  }
}
