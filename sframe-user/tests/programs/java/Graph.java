import java.util.function.IntUnaryOperator;

/** Makes small calls of every kind, for so many seconds. Tests know who calls whom. */
public class Graph {
    interface Shape {
        int area(int n);
    }

    abstract static class Base implements Shape {
        abstract int edge(int n);
    }

    static final Base[] SHAPES = {
        new Base() {
            public int area(int n) { return leaf(n); }
            int edge(int n) { return otherLeaf(n); }
        },
        new Base() {
            public int area(int n) { return leaf(n) + 1; }
            int edge(int n) { return otherLeaf(n) + 1; }
        },
        new Base() {
            public int area(int n) { return leaf(n) + 2; }
            int edge(int n) { return otherLeaf(n) + 2; }
        },
    };
    static final IntUnaryOperator LAMBDA = Graph::plain;
    static final RuntimeException FAILURE = new RuntimeException();
    static final int[] NUMBERS = new int[200];
    static Object kept;

    static int leaf(int n) { return n * 31; }
    static int otherLeaf(int n) { return -n; }
    static int plain(int n) { return leaf(n) + leaf(n + 1); }
    static int byInterface(Shape shape, int n) { return shape.area(n); }
    static int byClass(Base shape, int n) { return shape.edge(n); }
    static int dispatch(int n) { return byInterface(SHAPES[n % 3], n) + byClass(SHAPES[n % 3], n); }
    static int byLambda(int n) { return LAMBDA.applyAsInt(n); }
    static int fail(int n) { if (n % 16 == 0) throw FAILURE; return n; }
    static int recover(int n) { try { return fail(n); } catch (RuntimeException e) { return otherLeaf(n); } }
    static int copy(int n) { System.arraycopy(NUMBERS, 0, NUMBERS, 1, n % 199); return n; }
    static int allocate(int n) { kept = new int[n % 8]; return (int) Math.pow(n, 0.3); }
    static synchronized int locked(int n) { return n % 8 == 0 ? (int) System.nanoTime() : allocate(n); }
    static long wide(long a, long b, long c, long d, long e, long f, long g, int n) { return a + g + copy(n); }
    static int recurse(int depth, int n) { return depth == 0 ? (int) wide(1, 2, 3, 4, 5, 6, 7, n) : recurse(depth - 1, n) + 1; }

    static int round() {
        int sum = 0;
        for (int n = 0; n < 200; n++) sum += dispatch(n) + byLambda(n) + recover(n) + locked(n) + recurse(n % 4, n);
        return sum;
    }

    public static void main(String[] arguments) throws Exception {
        java.lang.management.ThreadMXBean clock = java.lang.management.ManagementFactory.getThreadMXBean();
        if (arguments.length > 1) {
            System.out.println("ready");
            System.in.read();
        }
        long end = clock.getCurrentThreadCpuTime() + (long) (1e9 * Double.parseDouble(arguments[0]));
        while (clock.getCurrentThreadCpuTime() < end) {
            for (int n = 0; n < 20; n++) NUMBERS[0] += round();
        }
    }
}
