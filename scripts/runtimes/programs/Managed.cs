// Threads that allocate, lock and fault while collections stop them all, for Mono and .NET.
using System;
using System.Linq;
using System.Threading;

static class Managed {
  const int Threads = 64, Rounds = 10, Items = 500;

  static readonly Barrier everyone = new Barrier(Threads + 1);
  static readonly object totalLock = new object();
  static long total;
  static int faults;
  [ThreadStatic] static int ownIndex;

  static void Check(bool condition, string complaint) {
    if (!condition) throw new Exception("wrong: " + complaint);
  }

  static void Work(int index) {
    ownIndex = index;
    for (int round = 0; round < Rounds; round++) {
      string[] numbers = Enumerable.Range(0, Items).Select(item => item.ToString()).ToArray();
      if (round == index) GC.Collect();
      everyone.SignalAndWait();
      lock (totalLock) total += numbers.Sum(number => long.Parse(number));
      Check(ownIndex == index, "a thread has another's data");
    }
    try {
      // The runtime learns of this through SIGSEGV.
      Check(Environment.GetEnvironmentVariable("NO_SUCH_VARIABLE").Length < 0, "null has a length");
    } catch (NullReferenceException) {
      Interlocked.Increment(ref faults);
    }
    everyone.SignalAndWait();
    everyone.SignalAndWait();
  }

  static void Main() {
    Thread[] threads = Enumerable.Range(0, Threads).Select(index => new Thread(() => Work(index))).ToArray();
    foreach (Thread thread in threads) thread.Start();
    for (int round = 0; round <= Rounds; round++) everyone.SignalAndWait();
    Check(total == (long)Threads * Rounds * Items * (Items - 1) / 2, "the total is " + total);
    Check(faults == Threads, faults + " threads caught their fault");
    Check(GC.CollectionCount(GC.MaxGeneration) >= Rounds, "too few collections ran");
    Console.WriteLine("settled");
    Console.OpenStandardInput().ReadByte();
    everyone.SignalAndWait();
    foreach (Thread thread in threads) thread.Join();
    Console.WriteLine("finished");
  }
}
