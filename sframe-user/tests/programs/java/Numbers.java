/** Calls functions that the interpreter runs without a frame, for so many seconds. */
public class Numbers {
    static double kept;

    /** Leaves return addresses under the frames that come next. */
    static int descend(int depth) { return depth == 0 ? 1 : descend(depth - 1) + 1; }
    static double compute(int n) { return Math.pow(n, 0.3) + Math.exp(n * 1e-3) + Math.sin(n) + Math.log(n + 1); }
    static double step(int n) { return descend(8) + compute(n); }

    static double round() {
        double sum = 0;
        for (int n = 1; n < 200; n++) sum += step(n);
        return sum;
    }

    public static void main(String[] arguments) {
        java.lang.management.ThreadMXBean clock = java.lang.management.ManagementFactory.getThreadMXBean();
        long end = clock.getCurrentThreadCpuTime() + (long) (1e9 * Double.parseDouble(arguments[0]));
        while (clock.getCurrentThreadCpuTime() < end) {
            for (int n = 0; n < 20; n++) kept += round();
        }
    }
}
