import java.io.ByteArrayOutputStream;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;

/**
 * Loads, runs and unloads one class after another, for so many seconds. Each is a copy of Gen00000
 * with another number, which its thread has in its name too.
 */
public class Successors {
    public static class Gen00000 implements Runnable {
        static int sum;
        static int leaf00000(int n) { for (int i = 0; i < 20; i++) n = n * 31 + i; return n; }
        public void run() { for (int n = 0; n < 60_000; n++) sum += leaf00000(n); }
    }

    static class Loader extends ClassLoader {
        Class<?> define(byte[] bytes) { return defineClass(null, bytes, 0, bytes.length); }
    }

    public static void main(String[] arguments) throws Exception {
        ByteArrayOutputStream template = new ByteArrayOutputStream();
        try (InputStream in = Successors.class.getResourceAsStream("Successors$Gen00000.class")) {
            for (int b; (b = in.read()) >= 0; ) template.write(b);
        }
        long end = System.nanoTime() + (long) (1e9 * Double.parseDouble(arguments[0]));
        for (int n = 1; System.nanoTime() < end || n < 100; n++) {
            String number = String.format("%05d", n);
            byte[] bytes = template.toString("ISO-8859-1").replace("00000", number).getBytes(StandardCharsets.ISO_8859_1);
            Thread thread = new Thread((Runnable) new Loader().define(bytes).getConstructor().newInstance(), "gen-" + number);
            thread.start();
            thread.join();
            if (n % 3 == 0) System.gc();
        }
    }
}
