"""Pages whose text is known, and the count of a reader's errors on them."""

import functools
import random
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

FONTS = Path("/usr/share/fonts")
SANS = "DejaVuSans.ttf"
CJK = "NotoSansCJK-Regular.ttc"

WORDS = {
    "english": """the of and to in is that for it with as was on by at from this have not are but
        which their river market engine window letter before number between morning question
        Tuesday London Margaret quickly jumped oxygen freezing invoice, total: paid. (net) 1984
        3.75 42% $19.99 well-known don't harbour village measured yellow bright station""",
    "european": """le la des une pour avec très déjà français château élève hôtel où garçon und der
        die nicht über größer schön Mädchen Straße für el los año mañana corazón también está
        città perché não coração 2027 18,50 Zürich, été.""",
    "chinese": """我们 今天 下午 市场 经济 发展 研究 结果 表明 方法 可以 提高 系统 性能 北京 上海
        大学 学生 图书馆 天气 预报 银行 服务 技术 问题 需要 进行 分析 数据 2027年 35%
        的 在 和 了""",
    "japanese": """これは 東京 大阪 新しい 電車 ありがとう ございます コンピュータ 情報 学校 先生
        明日の 天気は ニュース 会議 について 説明 します 日本語 勉強 レストラン 12月""",
}


@functools.cache
def font(name, size):
    return ImageFont.truetype(next(FONTS.rglob(name)), size)


def sentence(chance, language, face, width):
    """Random words, as many as fit."""
    gap = "" if language in ("chinese", "japanese") else " "
    words = [chance.choice(WORDS[language].split())]
    while face.getlength(gap.join(words)) <= width:
        words.append(chance.choice(WORDS[language].split()))
    return gap.join(words[:-1] or words)


class Sheet:
    """Keeps its lines in the order that they were written in."""

    def __init__(self, width, height, size=18, face=SANS, seed=0):
        self.image = Image.new("RGB", (width, height), "white")
        self.size, self.face, self.chance = size, face, random.Random(seed)
        self.lines = []

    def write(self, x, y, text, size=None):
        face = font(self.face, size or self.size)
        ImageDraw.Draw(self.image).text((x, y), text, "black", face)
        self.lines.append(text)

    def prose(self, x, y, width, count, language="english", pitch=1.6):
        for i in range(count):
            text = sentence(self.chance, language, font(self.face, self.size), width)
            self.write(x, y + round(i * pitch * self.size), text)

    def pixels(self, blur=0, skew=0):
        image = self.image.rotate(skew, Image.Resampling.BICUBIC, expand=True, fillcolor="white")
        return np.asarray(image.filter(ImageFilter.GaussianBlur(blur)) if blur else image)


RECEIPT = ["Invoice 2041", "Paid on Tuesday"]


def receipt():
    """A page that the smallest models read with no error, in no time."""
    sheet = Sheet(224, 96, size=22)
    for row, text in enumerate(RECEIPT):
        sheet.write(16, 12 + 40 * row, text)
    return sheet


@dataclass(frozen=True)
class Sample:
    language: str
    face: str
    size: int
    blur: float = 0
    skew: float = 0

    def render(self, lines=10):
        """Its pixels and lines, which are from one word to thirty ems long."""
        size = self.size
        sheet = Sheet(34 * size, round((1.8 * lines + 3) * size), size, self.face, repr(self))
        for i in range(lines):
            ems = sheet.chance.choice([1, 4, 12, 20, 30, 30])
            sheet.prose(2 * size, round((1.5 + 1.8 * i) * size), ems * size, 1, self.language)
        return sheet.pixels(self.blur * size / 20, self.skew), sheet.lines


SAMPLES = [
    Sample(language, face, size, blur, skew)
    for language, face in [
        ("english", SANS),
        ("english", "LiberationSerif-Regular.ttf"),
        ("english", "LiberationMono-Regular.ttf"),
        ("european", "LiberationSans-Regular.ttf"),
        ("european", "DejaVuSerif-Italic.ttf"),
        ("chinese", CJK),
        ("chinese", "NotoSerifCJK-Regular.ttc"),
        ("japanese", CJK),
    ]
    for size in (9, 11, 14, 22, 40)
    for blur, skew in ((0, 0), (1.3, 0), (0, 3), (0.8, -7))
]


def distance(a, b):
    """Levenshtein's."""
    codes, steps = np.array([*map(ord, b)], int), np.arange(len(b) + 1)
    row = steps
    for i, character in enumerate(a):
        row = np.append(i + 1, np.minimum(row[1:] + 1, row[:-1] + (codes != ord(character))))
        row = np.minimum.accumulate(row - steps) + steps
    return int(row[-1])


def character_errors(lines, truth):
    """Spaces count, and so do lines that are lost or invented, but not their order."""
    lines = [line.strip() for line in lines]
    pairs = sorted(
        (distance(line, true) - len(line) - len(true), i, j)
        for i, line in enumerate(lines)
        for j, true in enumerate(truth)
    )
    errors, read, written = sum(map(len, [*lines, *truth])), set(), set()
    for change, i, j in pairs:
        if i not in read and j not in written:
            errors += change
            read.add(i)
            written.add(j)
    return errors
