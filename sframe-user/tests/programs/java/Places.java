import java.util.ArrayList;
import java.util.List;

/** Puts a thread to sleep in each kind of frame, prints "done", and waits for the end of its input. */
public class Places {
    static final long FOREVER = 3_600_000;
    static final int HOT = 30_000;

    static class Napper {
        void nap(long millis) throws Exception { sleep(millis); }
    }

    /** Loading this invalidates the code that has inlined Napper's method. */
    static class Late extends Napper {
        void nap(long millis) {}
    }

    static class Initialised {
        static { run(() -> sleep(FOREVER)); }
        static void touch() {}
    }

    interface Work {
        void run() throws Exception;
    }

    static native void throughC(long millis);

    static void sleep(long millis) throws Exception { Thread.sleep(millis); }
    static void inner(long millis) throws Exception {
        sleep(millis);
    }
    static void middle(long millis) throws Exception {
        inner(millis);
    }
    static void outer(long millis) throws Exception { middle(millis); }
    static void doomed(Napper napper, long millis) throws Exception { napper.nap(millis); }
    static void deep(int depth) throws Exception { if (depth == 0) sleep(FOREVER); else deep(depth - 1); }
    static void 日本語() throws Exception { sleep(FOREVER); }

    /** The last turn sleeps for long, with no branch that the compiler could leave out. */
    static long lastly(int turn) { LAST_TURNS.addAndGet(turn / HOT); return (turn / HOT) * FOREVER; }

    static final java.util.concurrent.atomic.AtomicInteger LAST_TURNS = new java.util.concurrent.atomic.AtomicInteger();

    static void run(Work work) {
        try { work.run(); } catch (Exception e) { throw new RuntimeException(e); }
    }

    static final List<Thread> THREADS = new ArrayList<>();

    static void start(String name, Work work) throws Exception {
        Thread thread = new Thread(() -> run(work), "at-" + name);
        thread.setDaemon(true);
        thread.start();
        THREADS.add(thread);
    }

    public static void main(String[] arguments) throws Exception {
        System.load(arguments[0]);
        start("interpreted", () -> 日本語());
        start("inlined", () -> { for (int turn = 0; ; turn++) outer(lastly(turn)); });
        start("deoptimised", () -> { for (int turn = 0; ; turn++) doomed(new Napper(), lastly(turn)); });
        start("jni", () -> throughC(FOREVER));
        start("jni-compiled", () -> { for (int turn = 0; ; turn++) throughC(lastly(turn)); });
        start("initialiser", () -> Initialised.touch());
        start("deep", () -> deep(500));
        while (LAST_TURNS.get() < 3) Thread.sleep(20);
        // A thread that is still falling asleep takes time between two looks.
        java.lang.management.ThreadMXBean clock = java.lang.management.ManagementFactory.getThreadMXBean();
        for (Thread thread : THREADS) {
            long before;
            do {
                before = clock.getThreadCpuTime(thread.getId());
                Thread.sleep(20);
            } while (thread.getState() != Thread.State.TIMED_WAITING || clock.getThreadCpuTime(thread.getId()) != before);
        }
        Class.forName("Places$Late").getDeclaredConstructor().newInstance();
        System.out.println("done");
        while (System.in.read() >= 0) {}
    }
}
